package vfs

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// spaceOf counts in f_frsize. f_bsize is only the size in which the file system likes its I/O.
func spaceOf(s *unix.Statfs_t) Space {
	space := spaceInBlocks(s, uint64(cmp.Or(s.Frsize, s.Bsize)))
	space.MayCompress = uint32(s.Type) == unix.BTRFS_SUPER_MAGIC // by a mount option, or an attribute of any directory
	return space
}
