package engine

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// sizesPatience is how long Dirs waits for a disk before it gives the sizes that it last knew.
const sizesPatience = time.Second

// sizing asks a disk for its sizes, one call at a time, and keeps the last answer.
type sizing struct {
	calls singleflight.Group
	last  atomic.Pointer[vfs.Space]
}

// sizes returns those of the disk, or -1. It does not wait for one that is stalled.
func (d *directory) sizes() vfs.Space {
	if !d.isStalled() {
		measured := d.sizing.calls.DoChan("", func() (any, error) {
			space, err := d.fs.Space(d.path)
			if err == nil {
				d.sizing.last.Store(&space)
			} else {
				d.sizing.last.Store(nil)
			}
			return nil, err
		})
		select {
		case <-measured:
		case <-time.After(sizesPatience):
		}
	}
	if space := d.sizing.last.Load(); space != nil {
		return *space
	}
	return vfs.Space{TotalBytes: -1, UsableBytes: -1}
}
