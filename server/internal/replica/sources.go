package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica/fetcher"
)

// healBytesPerSecond paces one healing. The follower's throttle applies too, where it is set.
const healBytesPerSecond = 32 << 20

// sources are the other replicas of a damaged log, for one attempt at healing it.
type sources struct {
	p      *Partition
	log    *engine.Log
	peers  []source // the live ones, with those in sync first
	shared sharedPrefix
}

type source struct {
	id     int32
	inSync bool
	link   peer.Link
}

func (m *Manager) newSources(p *Partition, log *engine.Log, state *metadata.Partition) *sources {
	s := &sources{p: p, log: log, shared: p.sharedPrefixOf(log, state)}
	for _, id := range slices.Concat(state.ISR, state.Replicas) {
		if id != m.opts.BrokerID && m.opts.Metadata.Broker(id) != nil && s.find(id) < 0 {
			s.peers = append(s.peers, source{id: id, inSync: slices.Contains(state.ISR, id), link: m.opts.ConnectPeer(id)})
		}
	}
	return s
}

func (s *sources) find(id int32) int {
	return slices.IndexFunc(s.peers, func(peer source) bool { return peer.id == id })
}

func (s *sources) close() {
	for _, peer := range s.peers {
		peer.link.Close()
	}
}

// read is [fetcher.Peer.Read], throttled.
func (s *sources) read(ctx context.Context, from source, offset int64) ([]batch.Batch, error) {
	m := s.p.m
	reader := fetcher.Peer{Fetcher: m.opts.Fetcher, Link: from.link, Partition: s.p.id, TopicID: s.log.TopicID()}
	batches, err := reader.Read(ctx, offset)
	if shared := s.shared; err == nil && len(batches) == 0 && from.id == shared.leader && offset < shared.end {
		shared.Requestor = from.link
		reader.Link = shared
		batches, err = reader.Read(ctx, offset)
	}
	if err != nil {
		return nil, err
	}
	size := 0
	for _, b := range batches {
		size += len(b)
	}
	if s.p.throttledAsFollower() {
		m.throttles.Follower.Count(size, true)
		_ = m.throttles.Follower.Wait(ctx) // the sleep fails as well
	}
	return batches, sched.Sleep(ctx, time.Duration(size)*time.Second/healBytesPerSecond)
}

// betterLeaderFor reports whether an in-sync peer answers, and can serve what the damage keeps this leader from serving.
func (s *sources) betterLeaderFor(ctx context.Context, d engine.Damage) bool {
	committed := s.log.Bounds().HighWatermark
	return slices.ContainsFunc(s.peers, func(peer source) bool {
		if !peer.inSync {
			return false
		}
		// What was never committed no peer need have: under another leader it is cut off.
		batches, err := s.read(ctx, peer, min(d.From, committed))
		return err == nil && (len(batches) > 0 || d.To > committed)
	})
}

// mend gives each peer in turn the first word, as the engine takes only the very batches that were
// lost, and so none that another leader epoch or another compaction has made.
func (s *sources) mend(ctx context.Context, d engine.Damage) error {
	err := errors.New("no other replica is live")
	for first := range s.peers {
		order := slices.Concat(s.peers[first:], s.peers[:first])
		err = s.log.Replica().Mend(ctx, d, func(offset int64) ([]byte, error) { return s.fetchFromAny(ctx, order, offset) })
		if !errors.Is(err, engine.ErrCannotMend) {
			break
		}
	}
	return err
}

// fetchFromAny moves the peer that answers to the front of order, so that those which failed are not waited for again.
func (s *sources) fetchFromAny(ctx context.Context, order []source, offset int64) ([]byte, error) {
	var failures []error
	for i, peer := range order {
		batches, err := s.read(ctx, peer, offset)
		if err == nil && len(batches) == 0 {
			err = fmt.Errorf("it has not committed offset %d", offset)
		}
		if err == nil {
			order[0], order[i] = order[i], order[0]
			return slices.Concat(batches...), nil
		}
		failures = append(failures, fmt.Errorf("broker %d: %w", peer.id, err))
	}
	return nil, errors.Join(failures...)
}

// wholeUpTo is how far a broker's replica has been read without a fault.
type wholeUpTo struct {
	broker int32
	offset int64
	gaps   peerGaps
}

// checkWhole reads a peer's log to this one's high watermark or to limit, from where the last check of that peer got to.
func (s *sources) checkWhole(ctx context.Context, id int32, limit int64, whole *wholeUpTo) error {
	i := s.find(id)
	if i < 0 {
		return errors.New("no live replica leads")
	}
	if whole.broker != id {
		*whole = wholeUpTo{broker: id}
	}
	bounds, compacted := s.log.Bounds(), s.log.Replica().Compacted()
	whole.offset = max(whole.offset, bounds.Start)
	for whole.offset < min(bounds.HighWatermark, limit) {
		batches, err := s.read(ctx, s.peers[i], whole.offset)
		if err != nil {
			return fmt.Errorf("broker %d, offset %d: %w", id, whole.offset, err)
		}
		if len(batches) == 0 {
			return fmt.Errorf("broker %d lacks offset %d", id, whole.offset)
		}
		for _, b := range batches {
			if !compacted {
				if err := whole.gaps.see(s.log, whole.offset, b); err != nil {
					return fmt.Errorf("broker %d: %w", id, err)
				}
			}
			whole.offset = b.LastOffset() + 1
		}
	}
	if offset, lost := whole.gaps.firstLost(); lost && !compacted {
		return fmt.Errorf("broker %d lacks offset %d", id, offset)
	}
	return nil
}
