package store

import (
	"fmt"
	"strings"
)

// CheckPath returns an error matching [ErrInvalidPath] unless ZooKeeper would
// accept path: absolute, with no empty, "." or ".." element, and free of
// control characters and of what lies outside Unicode's basic plane.
func CheckPath(path string) error {
	if !validPath(path) {
		return fmt.Errorf("znode %q: %w", path, ErrInvalidPath)
	}
	return nil
}

// CheckTxn refuses a transaction that no store would take: one that has an
// invalid path, or is too large once chroot precedes each path. The root cannot
// be created or deleted, nor have a sequential child without a name.
func CheckTxn(ops []Op, chroot string) error {
	if size := Size(ops...) + len(ops)*len(chroot); size > MaxTxnBytes {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, MaxTxnBytes)
	}
	for i, op := range ops {
		path := op.Path
		if op.Kind == OpCreate && op.Mode == Sequential {
			path += "0"
		}
		if !validPath(path) || op.Path == "/" && (op.Kind == OpCreate || op.Kind == OpDelete) {
			return &OpError{Index: i, Path: op.Path, Err: ErrInvalidPath}
		}
	}
	return nil
}

func validPath(path string) bool {
	if path == "/" {
		return true
	}
	rest, absolute := strings.CutPrefix(path, "/")
	if !absolute || strings.ContainsFunc(rest, forbiddenInPath) {
		return false
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return true
}

// forbiddenInPath also covers invalid UTF-8, which decodes as U+FFFD.
func forbiddenInPath(r rune) bool {
	return r < 0x20 || r >= 0x7f && r <= 0x9f || r >= 0xd800 && r <= 0xf8ff || r >= 0xfff0
}

// Join returns the path of parent's child. Unlike path.Join it cleans nothing,
// so a name such as ".." makes an invalid path and not another node's.
func Join(parent, name string) string {
	return strings.TrimSuffix(parent, "/") + "/" + name
}

// Split returns the parent and the name of the node at a valid path other than
// the root.
func Split(path string) (parent, name string) {
	slash := strings.LastIndexByte(path, '/')
	return path[:max(slash, 1)], path[slash+1:]
}
