package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Topic is an immutable snapshot of one topic's settings: its overrides, and the broker's values for the rest.
type Topic struct {
	broker    *Broker
	overrides map[string]string // only those in effect
	values    []any             // by definition.index
}

// Topic checks the overrides that a request asks for. It accepts only what a Kafka broker could read back from the
// store. The error is an [*InvalidError].
func (b *Broker) Topic(overrides map[string]string) (*Topic, error) {
	t, errs := b.StoredTopic(overrides)
	if len(errs) > 0 {
		return nil, errs[0]
	}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		if err := checkSpelling(topicTable.byKey[key], overrides[key]); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// StoredTopic applies the overrides that the store holds. It always returns a Topic: an override that cannot be used
// is reported, as an [*InvalidError], and the broker's value stands in for it.
func (b *Broker) StoredTopic(overrides map[string]string) (*Topic, []error) {
	if len(overrides) == 0 {
		return b.plainTopic, nil
	}
	t := &Topic{broker: b, overrides: make(map[string]string), values: slices.Clone(b.plainTopic.values)}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		// Suggestions are slow, so only the first error gets one.
		if err := t.override(key, strings.TrimSpace(overrides[key]), len(errs) == 0); err != nil {
			errs = append(errs, err)
		}
	}
	for _, limit := range []TopicSetting[time.Duration]{TopicMessageTimestampBeforeMax, TopicMessageTimestampAfterMax} {
		if limit.Of(t) == Forever {
			t.values[limit.def.index] = topicMessageTimestampDifferenceMax.Of(t)
		}
	}
	// Both values stay in effect: dropping the minimum would compact records that the user meant to keep.
	if shortest, longest := TopicMinCompactionLag.Of(t), TopicMaxCompactionLag.Of(t); shortest > longest {
		errs = append(errs, &InvalidError{Key: TopicMinCompactionLag.Key(), Reason: fmt.Sprintf(
			"%d is above max.compaction.lag.ms (%d); lower the one or raise the other", shortest.Milliseconds(), longest.Milliseconds())})
	}
	return t, errs
}

// Broker returns the settings under the topic's own.
func (t *Topic) Broker() *Broker { return t.broker }

// AllowsUncleanElection reports whether a topic with these stored overrides allows one.
func (b *Broker) AllowsUncleanElection(overrides map[string]string) bool {
	topic, _ := b.StoredTopic(overrides) // whoever serves the topic reports the overrides that cannot be used
	return TopicUncleanLeaderElectionEnable.Of(topic)
}

// newTopic returns the settings of a topic without overrides.
func (b *Broker) newTopic() *Topic {
	t := &Topic{broker: b, values: make([]any, len(topicTable.all))}
	for _, d := range topicTable.all {
		if d.fallback != nil {
			t.values[d.index] = b.values[d.fallback.index]
		} else {
			t.values[d.index], _ = d.parse(d.standard) // a test holds that every default parses
		}
	}
	return t
}

func (t *Topic) override(key, text string, suggest bool) error {
	d, ok := topicTable.byKey[key]
	if !ok {
		err := &InvalidError{Key: key, Reason: "there is no such topic setting"}
		if suggest {
			err.Reason += topicSuggestion(key)
		}
		return err
	}
	g := given{text: text}
	value, err := d.read(key, g)
	if err != nil {
		return err
	}
	if slices.Contains(topicTieringSwitches, d) && value.(bool) {
		return g.invalid(key, "Millrace has no tiered storage; use false")
	}
	t.overrides[key], t.values[d.index] = text, value
	return nil
}

// checkSpelling refuses what we would forgive in a file, but Kafka does not: other letter case, empty list items,
// and spaces outside ASCII.
func checkSpelling(d *definition, text string) error {
	trim := func(s string) string { return strings.Trim(s, " \t\r\n") }
	trimItems := func(s string) string {
		items := strings.Split(s, ",")
		for i := range items {
			items[i] = trim(items[i])
		}
		return strings.Join(items, ",")
	}
	written := trim(text)
	exact := strings.TrimSpace(written)
	if d.wireType == typeString || d.wireType == typeList {
		exact, written = trimItems(d.format(exact)), trimItems(written)
	}
	if written != exact {
		return given{text: text}.invalid(d.key, "write it as "+quote(exact))
	}
	return nil
}

// OffsetsTopicSettings returns the settings with which __consumer_offsets is created.
func (b *Broker) OffsetsTopicSettings() map[string]string {
	return map[string]string{
		TopicCleanupPolicy.Key():   "compact",
		TopicSegmentBytes.Key():    strconv.Itoa(OffsetsTopicSegmentBytes.Of(b)),
		TopicCompressionType.Key(): "producer",
	}
}

// TransactionsTopicSettings returns the settings with which __transaction_state is created on so many brokers.
func (b *Broker) TransactionsTopicSettings(brokers int) map[string]string {
	return map[string]string{
		TopicCleanupPolicy.Key():               "compact",
		TopicSegmentBytes.Key():                strconv.Itoa(TransactionStateLogSegmentBytes.Of(b)),
		TopicCompressionType.Key():             "uncompressed",
		TopicUncleanLeaderElectionEnable.Key(): "false",
		TopicMinInsyncReplicas.Key():           strconv.Itoa(b.Fitted(TransactionStateLogMinISR, brokers)),
	}
}
