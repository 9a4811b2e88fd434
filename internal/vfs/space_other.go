//go:build !linux

package vfs

import "golang.org/x/sys/unix"

func spaceOf(s *unix.Statfs_t) Space { return spaceInBlocks(s, uint64(s.Bsize)) }
