package embedded

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
)

// edit changes a tree in memory and can take the changes back. Its user holds
// the tree's lock.
type edit struct {
	tree    *Tree
	session int64
	nowMs   int64
	changes []change
}

type change struct {
	kind       changeKind
	path       string
	persistent bool
	undo       func()
}

type changeKind int8

const (
	createdOrDeleted changeKind = iota
	dataSet
	sequenceDrawn
)

// transact applies all of ops or none.
func (e *edit) transact(ops []store.Op) ([]store.Result, error) {
	if err := store.CheckTxn(ops, ""); err != nil {
		return nil, err
	}
	start := len(e.changes)
	e.tree.zxid++
	results := make([]store.Result, len(ops))
	for i, op := range ops {
		var err error
		if results[i], err = e.apply(op); err != nil {
			e.rollBack(start)
			return nil, &store.OpError{Index: i, Path: op.Path, Err: err}
		}
	}
	return results, nil
}

// rollBack undoes all but the first keep changes.
func (e *edit) rollBack(keep int) {
	for _, c := range slices.Backward(e.changes[keep:]) {
		c.undo()
	}
	e.changes = e.changes[:keep]
}

func (e *edit) record(kind changeKind, path string, n *node, undo func()) {
	e.changes = append(e.changes, change{kind, path, n.stat.EphemeralOwner == 0, undo})
}

func (e *edit) apply(op store.Op) (store.Result, error) {
	if op.Kind == store.OpCreate {
		path, err := e.create(op)
		return store.Result{Path: path}, err
	}
	result := store.Result{Path: op.Path}
	n := e.tree.nodes[op.Path]
	switch {
	case n == nil:
		return result, store.ErrNoNode
	case op.Version != store.AnyVersion && op.Version != n.stat.Version:
		return result, store.ErrBadVersion
	case op.Kind == store.OpSet:
		e.set(op.Path, n, op.Data)
		result.Stat = n.fullStat()
	case op.Kind == store.OpDelete && len(n.children) > 0:
		return result, store.ErrNotEmpty
	case op.Kind == store.OpDelete:
		e.remove(op.Path, n)
	}
	return result, nil
}

func (e *edit) create(op store.Op) (string, error) {
	t, path := e.tree, op.Path
	parentPath, _ := store.Split(path)
	parent := t.nodes[parentPath]
	switch {
	case parent == nil:
		return "", store.ErrNoNode
	case parent.stat.EphemeralOwner != 0:
		return "", store.ErrEphemeralParent
	case op.Mode == store.Sequential:
		path = fmt.Sprintf("%s%010d", path, parent.sequence)
		parent.sequence++
		e.record(sequenceDrawn, parentPath, parent, func() { parent.sequence-- })
	}
	if len(path) > maxPathBytes {
		return "", store.ErrTooLarge
	}
	if t.nodes[path] != nil {
		return "", store.ErrNodeExists
	}
	n := &node{
		data: bytes.Clone(op.Data),
		stat: store.Stat{Czxid: t.zxid, Mzxid: t.zxid, CtimeMs: e.nowMs, MtimeMs: e.nowMs},
	}
	if op.Mode == store.Ephemeral {
		n.stat.EphemeralOwner = e.session
	}
	t.linkLocked(path, n)
	e.record(createdOrDeleted, path, n, func() { t.unlinkLocked(path) })
	return path, nil
}

func (e *edit) set(path string, n *node, data []byte) {
	oldData, oldStat := n.data, n.stat
	n.data = bytes.Clone(data)
	n.stat.Version++
	n.stat.Mzxid, n.stat.MtimeMs = e.tree.zxid, e.nowMs
	e.record(dataSet, path, n, func() { n.data, n.stat = oldData, oldStat })
}

func (e *edit) remove(path string, n *node) {
	e.tree.unlinkLocked(path)
	e.record(createdOrDeleted, path, n, func() { e.tree.linkLocked(path, n) })
}
