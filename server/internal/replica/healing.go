package replica

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// A healing that fails is tried again, at intervals that double.
const (
	firstHealRetry = 50 * time.Millisecond
	lastHealRetry  = 15 * time.Second
)

// healing rids one partition of its damage. The replica keeps its log and goes on serving what
// is intact, so replicas that are damaged at different offsets mend each other.
type healing struct {
	m    *Manager
	p    *Partition
	wake sched.Signal

	failingSince time.Time
	// yielded is set once it has given up leadership. It does not for the same damage
	// again, or replicas that are all damaged would pass leadership round for ever.
	yielded bool
	whole   wholeUpTo
}

// run returns once the log has no damage or is gone.
func (h *healing) run(ctx context.Context) {
	defer h.p.notify(Healed)
	defer h.enter(NotHealing)
	h.failingSince, h.yielded, h.whole = time.Time{}, false, wholeUpTo{}
	for pause := firstHealRetry; ctx.Err() == nil; pause = min(2*pause, lastHealRetry) {
		log, _, idle := h.p.standing()
		if log == nil || len(log.Damage()) == 0 || h.m.partitions.get(h.p.id) != h.p {
			return
		}
		if h.p.Healing() == NotHealing {
			h.enter(Mending)
		}
		if state := h.m.opts.Metadata.Partition(h.p.id); idle == nil && state != nil && h.attempt(ctx, log, state) {
			continue
		}
		select {
		case <-h.wake:
			pause = firstHealRetry
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// enter reports whether the stage is a new one.
func (h *healing) enter(stage Healing) bool { return h.p.healing.Swap(int32(stage)) != int32(stage) }

// attempt reports whether it made progress and met no failure.
func (h *healing) attempt(ctx context.Context, log *engine.Log, state *metadata.Partition) bool {
	if len(state.Replicas) == 1 {
		h.giveUp(NoPeer, log, errors.New("it has no other replica"))
		return false
	}
	ctx, release := h.takeSlot(ctx)
	defer release()
	if ctx.Err() != nil {
		return false
	}
	peers := h.m.newSources(h.p, log, state)
	defer peers.close()

	var failure error
	damage := log.Damage()
	for _, d := range damage {
		if !h.yielded && state.Leader == h.m.opts.BrokerID && peers.betterLeaderFor(ctx, d) {
			h.yielded = h.m.withdraw(h.p, withdrawal{})
		}
		if err := peers.mend(ctx, d); err != nil && !needsWholeCopy(failure) {
			failure = err
		}
	}
	if failure == nil {
		h.failingSince = time.Time{}
		h.enter(Mending)
		return !slices.Equal(damage, log.Damage())
	}
	if needsWholeCopy(failure) || h.holdsUpCut(damage, state) {
		err := h.recopy(ctx, peers, state)
		if err == nil {
			return false
		}
		failure = fmt.Errorf("%w; nor can the whole log be copied: %w", failure, err)
	}
	if ctx.Err() == nil {
		h.noteFailure(log, failure)
	}
	return false
}

// takeSlot waits for one. If the partition's directory stalls, it ends the context and frees the slot, as a
// call into the disk cannot be taken back. The context has also ended if there is no slot.
func (h *healing) takeSlot(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	select {
	case h.m.healer.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx, cancel
	}
	var holding sync.WaitGroup
	holding.Go(func() {
		_ = h.m.opts.Engine.UnlessStalled(h.p.id, func() error { // A stall is reported elsewhere.
			<-ctx.Done()
			return nil
		})
		cancel()
		<-h.m.healer.slots
	})
	return ctx, func() {
		cancel()
		holding.Wait()
	}
}

// noCut is above every offset.
const noCut = math.MaxInt64

// refusedCut returns the offset that a follower cannot truncate to for its damage, or noCut.
func (h *healing) refusedCut(state *metadata.Partition) int64 {
	if cut := h.p.refusedCut.Load(); cut != nil && state.Leader != h.m.opts.BrokerID {
		return *cut
	}
	return noCut
}

// holdsUpCut reports whether a follower would wait in vain for mending to let it truncate. No peer has the part
// of a stretch that has diverged, and the leader may not commit the rest while this follower stands still.
func (h *healing) holdsUpCut(damage []engine.Damage, state *metadata.Partition) bool {
	cut := h.refusedCut(state)
	diverged := slices.ContainsFunc(damage, func(d engine.Damage) bool { return d.From < cut && cut < d.To })
	return diverged || cut != noCut && h.p.Healing() == NoPeerHasIt
}

// needsWholeCopy reports whether a peer's batches did not fit, or the disk did not keep them where they belong.
func needsWholeCopy(err error) bool {
	return errors.Is(err, engine.ErrCannotMend) || errors.Is(err, engine.ErrCorruptLog)
}

// recopy has the log set aside and copied again, but only from a replica that was seen to have every batch.
func (h *healing) recopy(ctx context.Context, peers *sources, state *metadata.Partition) error {
	source := state.Leader
	if source == h.m.opts.BrokerID {
		i := slices.IndexFunc(state.ISR, func(id int32) bool { return id != source })
		if i < 0 {
			return errors.New("no other replica is in sync")
		}
		source = state.ISR[i]
	}
	if err := peers.checkWhole(ctx, source, h.refusedCut(state), &h.whole); err != nil {
		return err
	}
	h.enter(Recopying)
	h.m.withdraw(h.p, withdrawal{recopy: true, source: source})
	return nil
}

func (h *healing) noteFailure(log *engine.Log, failure error) {
	if h.failingSince.IsZero() {
		h.failingSince = time.Now()
	}
	if time.Since(h.failingSince) >= h.m.opts.MaxLag {
		h.giveUp(NoPeerHasIt, log, failure)
		return
	}
	h.enter(Mending)
	h.m.peerLog.Warn("cannot mend a damaged log yet; retrying", "partition", h.p.id, "error", failure)
}

func (h *healing) giveUp(stage Healing, log *engine.Log, cause error) {
	damage := log.Damage()
	if len(damage) == 0 || !h.enter(stage) {
		return
	}
	first := damage[0]
	h.m.log.Error("a log is damaged and cannot be mended; the rest of it is still served",
		"partition", h.p.id, "offsets", fmt.Sprintf("%d to %d", first.From, first.To-1), "stretches", len(damage), "error", cause,
		"remedy", "to give those records up, stop the broker and run `millrace log repair --accept-loss "+filepath.Dir(first.Path)+"`")
}
