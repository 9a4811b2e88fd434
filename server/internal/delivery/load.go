package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// loadPatience is how many times the write time-out a load may take, so that one which nobody waits for ends.
const loadPatience = 12

func (p *partition) load() {
	ctx, cancel := context.WithTimeout(p.ctx, loadPatience*p.s.opts.WriteTimeout)
	defer cancel()
	state, err := p.readState(ctx)
	switch {
	case errors.Is(err, kerr.InvalidRequest):
		p.drop(errUninitialized)
	case errors.Is(err, kerr.FencedStateEpoch): // it changed between two steps
		p.drop(errReload)
	case share.Passing(err):
		p.warn("cannot load the progress of a share group", err)
		p.drop(errReload)
	case err != nil:
		p.drop(clientError(err))
	default:
		p.mu.Lock()
		p.window, p.stateEpoch = window.New(state.StartOffset, state.Ranges), state.StateEpoch
		p.unlock()
		p.line.callFirst()
	}
}

func (p *partition) ask(ctx context.Context, req share.Request) share.Result {
	return p.s.opts.States.Do(ctx, req)[0]
}

// readState returns a state that is stored, has a start, and speaks only of records that the log has had.
func (p *partition) readState(ctx context.Context) (share.Result, error) {
	before := p.ask(ctx, p.request(share.Summarize, 0)) // for the last leader's epoch, which Read replaces
	if before.Err != nil {
		return before, before.Err
	}
	end, err := p.endOfEpoch(before.LeaderEpoch)
	if err != nil {
		return before, err
	}
	read, cut := p.request(share.Read, before.StateEpoch), &share.Cut{LeaderEpoch: before.LeaderEpoch, End: end}
	// Within one epoch nothing tells a late repeat of a cut from the first, so it is sent only if it proves necessary.
	if before.LeaderEpoch != p.epoch {
		read.Cut = cut
	}
	state := p.ask(ctx, read)
	if state.Err == nil && cut.Takes(state.StartOffset, state.Ranges) {
		read.Cut = cut
		state = p.ask(ctx, read)
	}
	// The last leader may not know that it has been succeeded. Until its lease is over, it could deliver what is accepted here.
	succeeds := before.LeaderEpoch != share.Unset && before.LeaderEpoch != p.epoch
	if state.Err == nil && succeeds && sched.Sleep(ctx, share.Lease) != nil {
		return state, errReload
	}
	if state.Err == nil && state.StartOffset == share.Unset {
		return p.begin(ctx, state)
	}
	return state, state.Err
}

// begin chooses the start and stores it, so that no later leader chooses a later one.
func (p *partition) begin(ctx context.Context, state share.Result) (share.Result, error) {
	settings, err := p.s.opts.LatestSettings(ctx, p.key.Group)
	if err != nil {
		p.warn("cannot read where a share group is to begin", err)
		return state, errReload
	}
	for {
		if state.StartOffset, err = p.resetOffset(settings.Delivery.Reset); !errors.Is(err, kerr.OffsetNotAvailable) {
			break
		}
		if sched.Sleep(ctx, retryPause) != nil { // a new leader is not sure of its high watermark
			return state, errReload
		}
	}
	if err != nil {
		return state, err
	}
	write := p.request(share.Write, state.StateEpoch)
	write.Start = state.StartOffset
	return state, p.ask(ctx, write).Err
}

func (p *partition) resetOffset(reset config.OffsetReset) (int64, error) {
	at := func(timestampMs int64) (int64, error) {
		found, err := p.replica.Offset(replica.OffsetQuery{TimestampMs: timestampMs, LeaderEpoch: p.epoch, LeaderOnly: true})
		return found.Offset, err
	}
	if reset.Earliest {
		return at(replica.Earliest)
	}
	end, err := at(replica.Latest) // first, so that a record which comes during the search is not passed over
	if err != nil || reset.Age <= 0 {
		return end, err
	}
	young, err := at(max(time.Now().Add(-reset.Age).UnixMilli(), 0))
	if young == replica.NoOffset.Offset {
		return end, err
	}
	return young, err
}

// endOfEpoch returns an offset from which this log has none of the records that the leader of an epoch had.
func (p *partition) endOfEpoch(epoch int32) (int64, error) {
	log, err := p.replica.Log(p.epoch)
	if err != nil {
		return 0, err
	}
	if _, end := log.Replica().EpochEnd(epoch); end >= 0 {
		return end, nil
	}
	return log.Bounds().End, nil
}
