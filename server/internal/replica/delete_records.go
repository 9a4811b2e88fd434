package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// UpToHighWatermark asks DeleteRecords to delete everything that is readable.
const UpToHighWatermark = -1

// DeleteRecords moves the leader's log start to offset, and returns the offset
// that it resolved to. Followers learn of it with their next fetch.
func (p *Partition) DeleteRecords(offset int64) (int64, error) {
	if err := p.roleMu.RLock(); err != nil {
		return 0, err
	}
	defer p.roleMu.RUnlock()
	if err := p.checkLocked(noEpoch, true); err != nil {
		return 0, err
	}
	if !p.settings.Log.Delete {
		return 0, errcode.New(kerr.PolicyViolation, "the cleanup.policy of %s does not include delete", p.id.Topic)
	}
	if offset == UpToHighWatermark {
		offset = p.log.Bounds().HighWatermark
	}
	if offset < 0 {
		return 0, kerr.OffsetOutOfRange
	}
	if err := p.log.AdvanceStart(offset); err != nil {
		return 0, err
	}
	p.notify(StartMoved)
	return offset, nil
}

// AwaitDeletion waits until no live replica holds anything below offset, even after a crash, and
// returns the lowest log start among them.
func (p *Partition) AwaitDeletion(ctx context.Context, offset int64, deadline time.Time) (lowWatermark int64, err error) {
	log, err := p.Log(noEpoch)
	if err == nil {
		err = log.Replica().SaveStart()
	}
	if err != nil {
		return -1, err
	}
	done := func() bool {
		lowWatermark, err = -1, kerr.NotLeaderForPartition
		p.asLeader(func() { lowWatermark, err = p.lowWatermarkLocked(), nil })
		return err != nil || lowWatermark >= offset
	}
	if !p.await(ctx, deadline, done) {
		return lowWatermark, kerr.RequestTimedOut
	}
	return lowWatermark, err
}

func (p *Partition) lowWatermarkLocked() int64 {
	low := p.log.Bounds().Start
	for _, f := range p.leader.Followers() {
		if p.m.opts.Metadata.Broker(f.ID) != nil {
			low = min(low, f.Start)
		}
	}
	return low
}
