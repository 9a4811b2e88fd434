package repair

import (
	"cmp"
	"context"
	"sync"

	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// meter sums the progress of parallel readers.
type meter struct {
	report func(doneBytes, totalBytes int64)
	total  int64 // set before reading starts

	mu   sync.Mutex
	done int64
}

func (m *meter) add(bytes int64) {
	if m.report != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.done += bytes
		m.report(m.done, m.total)
	}
}

// meterStep is how many bytes a reader covers between looks at its context and the meter.
const meterStep = 8 << 20

// readMetered is read for a long job, which shows progress and can be cancelled.
func readMetered(ctx context.Context, fsys vfs.FS, f segmentFile, epoch int32, m *meter, visit func(*salvage.Piece) error) error {
	var metered int64
	err := readFrom(fsys, f, 0, epoch, func(p *salvage.Piece) error {
		if p.Position-metered >= meterStep {
			m.add(p.Position - metered)
			metered = p.Position
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		return visit(p)
	})
	m.add(f.size - metered)
	return cmp.Or(err, ctx.Err())
}
