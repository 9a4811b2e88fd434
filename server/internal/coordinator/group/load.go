package group

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
)

// loader replays a partition into a shard that nobody else can reach yet.
type loader struct {
	*shard
	began time.Time
	// records holds each group's latest record of its members, the only one worth decoding.
	records map[string][]byte
	// newer has the groups that Kafka 4 last kept as consumer or streams groups.
	newer      map[string]struct{}
	unreadable int
	firstFault error
}

func (c *Coordinator) load(ctx context.Context, log *statelog.Log) (*shard, error) {
	s, err := c.replay(ctx, log)
	if err != nil {
		return nil, err
	}
	_ = s.dropInherited(ctx, s.ids()...) // if the store cannot say, it is asked again before an offset is served
	return s, nil
}

func (c *Coordinator) replay(ctx context.Context, log *statelog.Log) (*shard, error) {
	s := &shard{c: c, ctx: ctx, log: log, groups: map[string]*group{}, transactions: map[int64]map[string]struct{}{}}
	l := loader{shard: s, began: time.Now(), records: map[string][]byte{}, newer: map[string]struct{}{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := log.Replay(ctx, l.replay); err != nil {
		return nil, err
	}
	now := time.Now()
	for id, value := range l.records {
		record, err := coordrecord.DecodeGroup(value)
		g := s.groupLocked(id, now)
		g.recorded = true
		if !l.skip(err) {
			g.members = classic.Restore(&c.opts.Rules, now, record)
		}
	}
	for id := range l.newer {
		if g := s.groups[id]; g != nil {
			s.convertLocked(g, now)
		}
	}
	s.spellings = coordrecord.SpellingsOf(maps.All(s.groups))
	for _, g := range s.groups {
		s.applyEffectsLocked(g, now)
	}
	partition := log.Partition().ID()
	if l.unreadable > 0 {
		c.opts.Logger.Warn("skipped records that cannot be read", "partition", partition, "records", l.unreadable, "first", l.firstFault)
	}
	if len(s.groups) > 0 {
		c.opts.Logger.Info("loaded groups", "partition", partition, "groups", len(s.groups), "took", time.Since(l.began))
	}
	return s, nil
}

// convertLocked makes an empty classic group of a newer one, whose members may have been reading until now.
// Otherwise its offsets would expire by the time of their commits. The record keeps later loads from doing it again.
func (s *shard) convertLocked(g *group, now time.Time) {
	record := coordrecord.Group{ProtocolType: classic.ConsumerProtocol, StateTimeMs: now.UnixMilli()}
	g.members = classic.Restore(&s.c.opts.Rules, now, record)
	s.saveLocked(g, classic.Save{Record: record, Done: func(time.Time, error) {}}, now)
}

// skip counts a record that is from a newer broker or makes no sense. It must not lock out the partition's other groups.
func (l *loader) skip(err error) bool {
	if err != nil {
		l.unreadable++
		if l.firstFault == nil {
			l.firstFault = err
		}
	}
	return err != nil
}

func (l *loader) replay(b batch.Batch) error {
	if b.IsControl() {
		if marker, err := b.Marker(); !l.skip(err) {
			l.endTransactionLocked(b.ProducerID(), marker.Commit, b.BaseOffset(), l.forgetIfGone)
		}
		return nil
	}
	for record, err := range l.log.Records(b) {
		if err != nil {
			return err
		}
		l.skip(l.apply(b, &record))
	}
	return nil
}

func (l *loader) apply(b batch.Batch, record *batch.Record) error {
	if id, ok := coordrecord.NewerGroup(record.Key); ok {
		if delete(l.newer, id); record.Value != nil {
			l.newer[id] = struct{}{}
		}
		return nil
	}
	key, err := coordrecord.DecodeKey(record.Key)
	switch key := key.(type) {
	case coordrecord.GroupKey:
		if record.Value == nil {
			delete(l.records, key.Group)
		} else {
			l.records[key.Group] = bytes.Clone(record.Value)
			delete(l.newer, key.Group)
		}
		return nil
	case coordrecord.OffsetKey:
		return l.applyOffset(b, key, record)
	default:
		return err
	}
}

func (l *loader) applyOffset(b batch.Batch, key coordrecord.OffsetKey, record *batch.Record) error {
	g, p := l.groupLocked(key.Group, l.began), key.Partition
	defer l.forgetIfGone(g)
	if record.Value == nil {
		g.offsets.Delete(p)
		return nil
	}
	offset, err := decodeOffset(record)
	if err != nil {
		return err
	}
	if b.IsTransactional() {
		l.stageLocked(g, b.ProducerID(), p, offset, record.Offset)
	} else {
		g.offsets.Commit(p, offset, record.Offset)
	}
	return nil
}

// forgetIfGone keeps the memory of a replay to the groups that are alive at each point of it.
func (l *loader) forgetIfGone(g *group) {
	if !g.exists() {
		delete(l.groups, g.id)
	}
}
