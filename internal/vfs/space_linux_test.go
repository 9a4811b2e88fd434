package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSpaceIsCountedInFragments(t *testing.T) {
	for name, s := range map[string]unix.Statfs_t{
		"ext4":                     {Bsize: 4096, Frsize: 4096, Blocks: 1000, Bavail: 10},
		"Docker Desktop":           {Bsize: 1 << 20, Frsize: 4096, Blocks: 1000, Bavail: 10},
		"one that does not say it": {Bsize: 4096, Blocks: 1000, Bavail: 10},
	} {
		if got, want := spaceOf(&s), (Space{TotalBytes: 4096000, UsableBytes: 40960}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
