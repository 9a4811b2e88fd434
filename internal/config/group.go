package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Group is the settings of one consumer or share group.
type Group struct {
	Consumer, Share Pace
	Delivery        Delivery
}

// Pace is the timing of a group's membership.
type Pace struct{ Session, Heartbeat, Assignment time.Duration }

// Delivery is how a share group is handed records.
type Delivery struct {
	RecordLock            time.Duration
	Limit, MaxRecordLocks int
	Reset                 OffsetReset
	ReadCommitted, Renew  bool
}

// OffsetReset is where a share group begins in a partition: at the end, unless a field is set.
type OffsetReset struct {
	Earliest bool
	Age      time.Duration // at the first record that is no older than this
}

// GroupDefaults returns the settings of a group that has none of its own.
func (b *Broker) GroupDefaults() Group { return b.plainGroup }

// CheckGroup judges the overrides that a request asks for. The error is an [*InvalidError].
func (b *Broker) CheckGroup(overrides map[string]string) error {
	if _, errs := b.groupValues(overrides); len(errs) > 0 {
		return errs[0]
	}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		if err := checkSpelling(groupTable.byKey[key], overrides[key]); err != nil {
			return err
		}
	}
	return nil
}

// CheckGroupSetting says why no broker could use one of a group's overrides, whatever its bounds.
func CheckGroupSetting(key, text string) error {
	d, known := groupTable.byKey[key]
	if !known {
		return unknownGroupKey(key, false)
	}
	_, err := d.read(key, given{text: strings.TrimSpace(text)})
	return err
}

// StoredGroup applies the overrides that the store holds. It always returns a Group, and reports each override that
// it could not take as it is: one outside the broker's bounds counts as the nearest bound, and any other as not set.
func (b *Broker) StoredGroup(overrides map[string]string) (Group, []error) {
	values, errs := b.groupValues(overrides)
	var g Group
	for i, s := range groupSettings {
		s.assign(&g, values[i])
	}
	return g, errs
}

// groupValues returns the values in force, by definition.index.
func (b *Broker) groupValues(overrides map[string]string) (values []any, errs []error) {
	values = make([]any, len(groupSettings))
	for i, s := range groupSettings {
		values[i] = s.inherited(b)
	}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		d, known := groupTable.byKey[key]
		if !known {
			errs = append(errs, unknownGroupKey(key, len(errs) == 0))
			continue
		}
		value, err := groupSettings[d.index].take(b, given{text: strings.TrimSpace(overrides[key])})
		if value != nil {
			values[d.index] = value
		}
		if err != nil {
			errs = append(errs, err)
		}
	}
	for _, pair := range heartbeats {
		interval, session := values[pair.interval.index].(int64), values[pair.session.index].(int64)
		if interval >= session { // every member would be dropped
			errs = append(errs, &InvalidError{Key: pair.interval.key, Reason: fmt.Sprintf(
				"%d is not below %s (%d); lower the one or raise the other", interval, pair.session.key, session)})
			values[pair.interval.index], values[pair.session.index] = pair.interval.inherited(b), pair.session.inherited(b)
		}
	}
	return values, errs
}

// heartbeats pairs each interval with the time-out that it must stay below.
var heartbeats = []struct{ interval, session *groupSetting }{{consumerHeartbeat, consumerSession}, {shareHeartbeat, shareSession}}

// unknownGroupKey suggests a key only on request, since that is slow.
func unknownGroupKey(key string, suggest bool) error {
	for _, r := range groupRefusals {
		if matchesAny(r.keys, key) {
			return &InvalidError{Key: key, Reason: "Millrace has no " + r.lacks}
		}
	}
	err := &InvalidError{Key: key, Reason: "there is no such group setting"}
	if suggest {
		err.Reason += didYouMean(strings.ToLower(key), groupTable.keys())
	}
	return err
}

// resolveGroups holds the broker's own values to the rules for a group's.
func (b *Broker) resolveGroups() error {
	for _, s := range groupSettings {
		if err := s.checkInherited(b); err != nil {
			return err
		}
	}
	for _, pair := range heartbeats {
		interval, session := pair.interval.fallback, pair.session.fallback
		switch {
		case b.number(interval) < b.number(session):
		case b.isSet(interval):
			return b.invalid(interval, fmt.Sprintf("use less than %s (%d)", session.key, b.number(session)))
		default:
			return b.invalid(session, fmt.Sprintf("use more than %s (%d)", interval.key, b.number(interval)))
		}
	}
	b.plainGroup, _ = b.StoredGroup(nil)
	return nil
}

// DescribeGroup returns every setting of a group with these stored overrides, ordered by name.
func (b *Broker) DescribeGroup(overrides map[string]string) []Entry {
	values, _ := b.groupValues(overrides) // whoever applies them reports what is wrong
	return describe(&groupTable, func(d *definition, e *Entry) {
		e.Value = new(d.standard)
		e.Synonyms = []Synonym{{d.key, e.Value, SourceDefault}}
		if d.fallback != nil {
			e.Synonyms = b.synonyms(d.fallback)
			e.Source = e.Synonyms[0].Source
		}
		text := strings.TrimSpace(overrides[d.key])
		if _, err := d.parse(text); err == nil {
			e.Value, e.Source = new(d.format(text)), SourceGroup
			e.Synonyms = slices.Insert(e.Synonyms, 0, Synonym{d.key, e.Value, SourceGroup})
		}
		if d.fallback != nil { // the bounds may have moved since it was stored
			e.Value = new(fmt.Sprint(values[d.index]))
		}
	})
}
