package config

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func overridesOf(text string) map[string]string {
	overrides := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		overrides[key] = value
	}
	return overrides
}

func TestEachGroupSettingReachesItsField(t *testing.T) {
	b := mustLoad(t, "group.share.delivery.count.limit=7")
	pace := Pace{45 * time.Second, 5 * time.Second, time.Second}
	equal(t, b.GroupDefaults(), Group{pace, pace, Delivery{RecordLock: 30 * time.Second, Limit: 7, MaxRecordLocks: 2000, Renew: true}})

	all := overridesOf(`consumer.session.timeout.ms=46000 consumer.heartbeat.interval.ms=6000 consumer.assignment.interval.ms=0
		share.session.timeout.ms=47000 share.heartbeat.interval.ms=7000 share.assignment.interval.ms=2000
		share.record.lock.duration.ms=15000 share.delivery.count.limit=10 share.partition.max.record.locks=100
		share.auto.offset.reset=by_duration:PT1H share.isolation.level=read_committed share.renew.acknowledge.enable=false`)
	equal(t, len(all), len(groupSettings))
	equal(t, b.CheckGroup(all), nil)
	got, _ := b.StoredGroup(all)
	equal(t, got, Group{
		Pace{46 * time.Second, 6 * time.Second, 0},
		Pace{47 * time.Second, 7 * time.Second, 2 * time.Second},
		Delivery{RecordLock: 15 * time.Second, Limit: 10, MaxRecordLocks: 100, Reset: OffsetReset{Age: time.Hour}, ReadCommitted: true},
	})
}

func TestRefusedGroupSettings(t *testing.T) {
	b := mustLoad(t, "group.share.max.heartbeat.interval.ms=50000")
	for overrides, want := range map[string]string{
		"consumer.session.timeout.ms=44999":    "use at least the broker's group.consumer.min.session.timeout.ms (45000)",
		"share.delivery.count.limit=11":        "use at most the broker's group.share.max.delivery.count.limit (10)",
		"share.record.lock.duration.ms=30s":    "use a whole number from 15000 to 60000",
		"share.heartbeat.interval.ms=45000":    "45000 is not below share.session.timeout.ms (45000)",
		"share.auto.offset.reset=none":         "use latest, earliest, or by_duration:",
		"share.isolation.level=READ_COMMITTED": `write it as "read_committed"`,
		"group.share.session.timeout.ms=45000": "did you mean share.session.timeout.ms?",
		"streams.num.standby.replicas=1":       "Millrace has no streams groups",
		"errors.deadletterqueue.topic.name=d":  "Millrace has no dead-letter topics",
	} {
		failsWith(t, b.CheckGroup(overridesOf(overrides)), want)
	}
}

func TestStoredGroupSettingsAreHeldToTodaysBounds(t *testing.T) {
	b := mustLoad(t, "group.share.max.heartbeat.interval.ms=50000")
	stored := overridesOf("consumer.session.timeout.ms=1 share.delivery.count.limit=25 share.heartbeat.interval.ms=50000 " +
		"share.partition.max.record.locks=many share.auto.offset.reset=earliest later.key=1")
	want := b.GroupDefaults()
	want.Delivery.Limit, want.Delivery.Reset.Earliest = 10, true
	got, problems := b.StoredGroup(stored)
	equal(t, got, want)
	equal(t, len(problems), 5)

	described := map[string]string{}
	for _, e := range b.DescribeGroup(stored) {
		described[e.Name] = fmt.Sprint(*e.Value, " ", e.Source)
	}
	equal(t, described["share.delivery.count.limit"], "10 8")
	equal(t, described["share.partition.max.record.locks"], "2000 5")
}

func TestTheBrokersOwnGroupSettingsAreCheckedAtStart(t *testing.T) {
	for overrides, want := range map[string]string{
		"group.consumer.heartbeat.interval.ms=500":    "use at least group.consumer.min.heartbeat.interval.ms (5000), or lower that",
		"group.share.min.session.timeout.ms=50000":    "use at most group.share.session.timeout.ms (45000), or raise that",
		"group.share.partition.max.record.locks=5000": "use at most group.share.max.partition.max.record.locks (4000)",
		"group.consumer.assignors=":                   "use a comma-separated list out of uniform, range",
		"group.consumer.assignors=com.example.Own":    "use a comma-separated list out of uniform, range",

		"group.consumer.session.timeout.ms=5000 group.consumer.min.session.timeout.ms=1": "use more than group.consumer.heartbeat.interval.ms (5000)",
	} {
		_, _, err := Load(Sources{Overrides: strings.Fields(overrides)})
		failsWith(t, err, want)
	}
	b, warnings := mustLoadFrom(t, Sources{Overrides: []string{
		"group.consumer.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor, uniform",
	}})
	equal(t, GroupConsumerAssignors.Of(b), []string{"range", "uniform"})
	equal(t, warnings, nil)
}

func TestOffsetResets(t *testing.T) {
	for text, want := range map[string]OffsetReset{
		"latest": {}, "earliest": {Earliest: true}, "by_duration:PT0S": {},
		"by_duration:P1DT2H3M4.5S":           {Age: 26*time.Hour + 3*time.Minute + 4500*time.Millisecond},
		"by_duration:pt0,25s":                {Age: 250 * time.Millisecond},
		"by_duration:P99999999999999999999D": {Earliest: true},
	} {
		got, err := parseOffsetReset(text)
		equal(t, err, nil)
		equal(t, got, want)
	}
	for _, text := range []string{"", "PT1H", "by_duration", "by_duration:", "by_duration:P", "by_duration:P1DT", "by_duration:P1M", "by_duration:-PT1S"} {
		if _, err := parseOffsetReset(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzGroupSettings(f *testing.F) {
	for _, d := range groupTable.all {
		f.Add(d.key, "1")
	}
	f.Add("share.auto.offset.reset", "by_duration:P1DT2H3M4.5S")
	f.Fuzz(func(t *testing.T, key, text string) {
		b, stored := mustLoad(t), map[string]string{key: text}
		g, problems := b.StoredGroup(stored)
		for _, problem := range problems {
			checkMessage(t, problem.Error())
		}
		if g.Delivery.Reset.Age < 0 || g.Share.Heartbeat >= g.Share.Session || len(b.DescribeGroup(stored)) != len(groupSettings) {
			t.Errorf("%q=%q gave %+v", key, text, g)
		}
	})
}
