package group

import (
	"bytes"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
)

// storedMembers is the latest value of each of a group's records of members, the only ones worth decoding.
// A log can have records of several types for one group, if Kafka 3.9 has led it or a change of type was cut short.
type storedMembers struct {
	classic, streams storedValue
	modern           map[coordrecord.ModernKey]storedValue
}

// storedValue is zero for a record that is not there.
type storedValue struct {
	data           []byte
	offset, timeMs int64
}

func valueOf(record *batch.Record) storedValue {
	if record.Value == nil {
		return storedValue{}
	}
	return storedValue{bytes.Clone(record.Value), record.Offset, record.Timestamp}
}

func (v storedValue) supersedes(other storedValue) bool {
	return v.data != nil && (other.data == nil || v.offset > other.offset)
}

// note keeps a record of a group's members, and forgets a group that has none left.
func (l *loader) note(id string, keep func(*storedMembers)) {
	stored := l.members[id]
	keep(&stored)
	if stored.classic.data == nil && stored.streams.data == nil && len(stored.modern) == 0 {
		delete(l.members, id)
	} else {
		l.members[id] = stored
	}
}

func (m *storedMembers) setModern(key coordrecord.ModernKey, value storedValue) {
	if value.data == nil {
		delete(m.modern, key)
		return
	}
	if m.modern == nil {
		m.modern = map[coordrecord.ModernKey]storedValue{}
	}
	m.modern[key] = value
}

// restore gives a group the members of the type that was stored last, and removes the records of other types.
func (l *loader) restore(id string, stored storedMembers, now time.Time) {
	hasOffsets, g := l.groups[id] != nil, l.groupLocked(id, now)
	g.recorded = stored.classic.data != nil
	latest, kind, records := stored.classic, modern.Kind(""), modern.Stored{}
	for key, value := range stored.modern {
		decoded, err := key.DecodeValue(value.data)
		if l.skip(err) {
			continue
		}
		records[key] = decoded
		if its, defining := modern.KindOf(key.Type); defining && value.supersedes(latest) {
			latest, kind = value, its
		}
	}
	switch {
	case stored.streams.supersedes(latest):
		if hasOffsets || g.recorded {
			l.convertLocked(g, now)
		}
	case kind != "":
		l.adoptLocked(g, modern.Restore(&l.c.opts.Modern, now, time.UnixMilli(latest.timeMs), id, kind, records))
	case g.recorded:
		if record, err := coordrecord.DecodeGroup(latest.data); !l.skip(err) {
			g.members = classic.Restore(&l.c.opts.Rules, now, record)
		}
	}
	l.collectModernLocked(g, modern.Output{Records: records.Tombstones()})
}

// convertLocked makes an empty classic group of a streams group, whose members may have been reading until now.
// Otherwise its offsets would expire by the time of their commits. The record keeps later loads from doing it again.
func (s *shard) convertLocked(g *group, now time.Time) {
	record := coordrecord.Group{ProtocolType: classic.ConsumerProtocol, StateTimeMs: now.UnixMilli()}
	g.members = classic.Restore(&s.c.opts.Rules, now, record)
	s.saveLocked(g, classic.Save{Record: record, Done: func(time.Time, error) {}}, now)
}
