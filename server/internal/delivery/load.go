package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/errcode"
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
	state := p.ask(ctx, p.request(share.Read, 0))
	if state.Err != nil {
		return state, state.Err
	}
	// The last leader may not know that it has been succeeded. Until its lease is over, it could deliver what is accepted here.
	if before.LeaderEpoch != share.Unset && before.LeaderEpoch != p.epoch && sched.Sleep(ctx, share.Lease) != nil {
		return state, errReload
	}
	if state.StartOffset == share.Unset {
		return p.begin(ctx, state)
	}
	if before.StateEpoch != state.StateEpoch || before.StartOffset == share.Unset {
		before.LeaderEpoch = share.Unset
	}
	end, err := p.endOfEpoch(before.LeaderEpoch)
	if n := len(state.Ranges); err == nil && (state.StartOffset > end || n > 0 && state.Ranges[n-1].Last >= end) {
		return p.rewind(ctx, state, end)
	}
	return state, err
}

// begin chooses the start and stores it, so that no later leader chooses a later one.
func (p *partition) begin(ctx context.Context, state share.Result) (_ share.Result, err error) {
	for {
		if state.StartOffset, err = p.resetOffset(); !errors.Is(err, kerr.OffsetNotAvailable) {
			break
		}
		if sched.Sleep(ctx, retryPause) != nil { // a new leader is not sure of its high watermark
			return state, errReload
		}
	}
	if err != nil {
		return state, err
	}
	return state, p.store(ctx, state)
}

func (p *partition) store(ctx context.Context, state share.Result) error {
	write := p.request(share.Write, state.StateEpoch)
	write.Start, write.Ranges = state.StartOffset, state.Ranges
	return p.ask(ctx, write).Err
}

func (p *partition) resetOffset() (int64, error) {
	at := func(timestampMs int64) (int64, error) {
		found, err := p.replica.Offset(replica.OffsetQuery{TimestampMs: timestampMs, LeaderEpoch: p.epoch, LeaderOnly: true})
		return found.Offset, err
	}
	reset := p.s.opts.Settings(p.key.Group).Reset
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

// rewind forgets what became of records that the log has lost, as after an unclean
// election. Otherwise the records that take their offsets would never be delivered.
func (p *partition) rewind(ctx context.Context, state share.Result, end int64) (share.Result, error) {
	p.s.opts.Logger.Warn("a share group had got further than the log goes; it continues from where the two part",
		"group", errcode.Clip(p.key.Group), "partition", p.replica.ID(), "start", state.StartOffset, "offset", end)
	var kept []share.Range
	for _, r := range state.Ranges {
		if r.Last = min(r.Last, end-1); r.First <= r.Last {
			kept = append(kept, r)
		}
	}
	state.StartOffset, state.Ranges = min(state.StartOffset, end), kept
	reset := p.request(share.Initialize, state.StateEpoch)
	reset.Start = state.StartOffset
	for _, req := range []share.Request{reset, p.request(share.Read, 0)} {
		if err := p.ask(ctx, req).Err; err != nil {
			return state, err
		}
	}
	return state, p.store(ctx, state)
}
