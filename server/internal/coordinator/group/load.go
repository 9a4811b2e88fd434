package group

import (
	"context"
	"maps"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
)

// loader replays a partition into a shard that nobody else can reach yet.
type loader struct {
	*shard
	began      time.Time
	members    map[string]storedMembers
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
	l := loader{shard: s, began: time.Now(), members: map[string]storedMembers{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := log.Replay(ctx, l.replay); err != nil {
		return nil, err
	}
	now := time.Now()
	for id, stored := range l.members {
		l.restore(id, stored, now)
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
	if id, ok := coordrecord.StreamsGroup(record.Key); ok {
		l.note(id, func(m *storedMembers) { m.streams = valueOf(record) })
		return nil
	}
	key, err := coordrecord.DecodeKey(record.Key)
	if err != nil {
		return err
	}
	switch key := key.(type) {
	case coordrecord.GroupKey:
		l.note(key.Group, func(m *storedMembers) { m.classic = valueOf(record) })
	case coordrecord.ModernKey:
		l.note(key.Group, func(m *storedMembers) { m.setModern(key, valueOf(record)) })
	case coordrecord.OffsetKey:
		return l.applyOffset(b, key, record)
	}
	return nil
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
