package engine

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// sizesPatience is how long Dirs waits for a disk before it gives the sizes that it last knew.
const sizesPatience = time.Second

// stall is what is known of a directory whose disk may stop answering.
type stall struct {
	watch vfs.Watch
	// length is how long a call has been waiting, in nanoseconds, once that is Options.StallTimeout or more.
	length atomic.Int64

	sizing singleflight.Group
	sizes  atomic.Pointer[vfs.Space]
}

func (d *directory) stalledFor() time.Duration { return time.Duration(d.stall.length.Load()) }

// sizes returns those of the disk, or -1. It does not wait for one that is stalled.
func (d *directory) sizes() vfs.Space {
	if d.stalledFor() == 0 {
		measured := d.stall.sizing.DoChan("", func() (any, error) {
			space, err := d.fs.Space(d.path)
			if err == nil {
				d.stall.sizes.Store(&space)
			} else {
				d.stall.sizes.Store(nil)
			}
			return nil, err
		})
		select {
		case <-measured:
		case <-time.After(sizesPatience):
		}
	}
	if space := d.stall.sizes.Load(); space != nil {
		return *space
	}
	return vfs.Space{TotalBytes: -1, UsableBytes: -1}
}
