package engine

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/pagecache"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/segment"
)

const (
	// A load above burstBytesPerSecond outruns a plain disk. Writing back meanwhile would slow it to
	// the disk's pace, so its first maxBurstBytes are left to the page cache until it has passed.
	burstBytesPerSecond = 400 << 20
	maxBurstBytes       = 1 << 30
	// headStartBytes lets a load show its pace before write-back slows it.
	headStartBytes = 32 << 20
	// maxLullBytes lets a steady load make up for a stall without passing for a burst.
	maxLullBytes = burstBytesPerSecond / 4

	writeBackTick = 25 * time.Millisecond

	// A sync waits behind whatever the disk has been sent. So a load below gentleBytesPerSecond,
	// which leaves the time for it, is written back in slices.
	gentleBytesPerSecond = 64 << 20
	sliceBytes           = 256 << 10
	slicePause           = 2 * time.Millisecond
)

// writeBacks sends a directory's appends to the disk early, so that neither a
// roll nor the kernel's limit on dirty pages meets a large backlog.
type writeBacks struct {
	appendedBytes atomic.Int64 // since the last tick
	inBurst       atomic.Bool  // while write-back is put off
	afterBurst    func()
	due           chan writeBack
	loaded        sched.Signal // A burst to many logs must be noticed long before one of them has a stretch.
	evictor       *pagecache.Evictor
}

type writeBack struct {
	segment.Stretch
	readers *pagecache.Readers
}

// appended never blocks: if the disk is that far behind, the kernel catches up by itself.
func (w *writeBacks) appended(to *segment.Segment, bytes int64, readers *pagecache.Readers) {
	if total := w.appendedBytes.Add(bytes); total >= segment.StretchBytes && total-bytes < segment.StretchBytes {
		w.loaded.Raise()
	}
	if stretch, due := to.NextWriteBack(); due {
		select {
		case w.due <- writeBack{stretch, readers}:
		default:
		}
	}
}

func (w *writeBacks) run(stop <-chan struct{}) {
	var evicting sync.WaitGroup
	defer evicting.Wait()
	evicting.Go(func() { w.evictor.Run(stop) })
	for {
		select {
		case first := <-w.due:
			w.follow([]writeBack{first}, stop)
		case <-w.loaded:
			w.follow(nil, stop)
		case <-stop:
			return
		}
	}
}

// follow keeps pace with a load until it has ended and all of it is on its way.
func (w *writeBacks) follow(held []writeBack, stop <-chan struct{}) {
	ticker := time.NewTicker(writeBackTick)
	defer ticker.Stop()
	defer w.noteBurst(false)
	w.appendedBytes.Store(0)
	load := burstGauge{ahead: headStartBytes}
	for last, arrived := time.Now(), int64(1); arrived > 0 || len(held) > 0; {
		select {
		case <-ticker.C:
		case <-stop:
			return
		}
		for len(w.due) > 0 && len(held) < cap(w.due) {
			held = append(held, <-w.due)
		}
		now := time.Now()
		arrived = w.appendedBytes.Swap(0)
		quota := load.quota(arrived, now.Sub(last))
		w.noteBurst(quota == 0)
		gentle := arrived > 0 && float64(arrived) < now.Sub(last).Seconds()*gentleBytesPerSecond
		if gentle {
			quota = min(quota, 1) // One stretch takes several ticks, and the load may change meanwhile.
		}
		for ; quota > 0 && len(held) > 0 && !sched.IsClosed(stop); held = held[1:] {
			if gentle {
				trickle(held[0].Stretch, stop)
			} else {
				held[0].WriteBack()
			}
			w.evictor.Written(held[0].Stretch, held[0].readers)
			quota -= held[0].Length
		}
		last = now
	}
}

func (w *writeBacks) noteBurst(on bool) {
	if w.inBurst.Swap(on) && !on {
		w.afterBurst()
	}
}

func trickle(s segment.Stretch, stop <-chan struct{}) {
	for end := s.Position + s.Length; s.Position < end && !sched.IsClosed(stop); s.Position += sliceBytes {
		s.Length = min(sliceBytes, end-s.Position)
		s.WriteBack()
		time.Sleep(slicePause)
	}
}

// burstGauge tells a burst from a steady load.
type burstGauge struct {
	ahead      int64 // of burstBytesPerSecond
	burstBytes int64 // since ahead rose above zero
}

// quota returns how many bytes to write back, now that more have arrived in the time given.
func (g *burstGauge) quota(arrived int64, elapsed time.Duration) int64 {
	steady := int64(elapsed.Seconds() * burstBytesPerSecond)
	g.ahead = min(max(g.ahead+arrived-steady, -maxLullBytes), maxBurstBytes)
	g.burstBytes += arrived
	switch {
	case g.ahead <= 0:
		g.burstBytes = 0
		return steady // what a burst has left must not flood the disk
	case g.burstBytes <= maxBurstBytes:
		return 0
	default:
		return math.MaxInt64
	}
}
