package metrics

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
)

// namedGroup is as much of a group as the caller sees.
type namedGroup struct {
	lag.Group
	labels labels
}

// unnamedLag is the worst of the lag that a scrape does not name, so that no alert depends on a name.
type unnamedLag struct {
	exists  bool
	records int64
	age     time.Duration
	unknown int64
}

// add counts what is known of a group, as one partition without a leader must not hide the others.
func (u *unnamedLag) add(g lag.Group) {
	for _, partition := range g.Partitions {
		u.exists, u.age = true, max(u.age, partition.Age)
	}
	records, unknown := g.Known()
	if unknown < len(g.Partitions) {
		u.records = max(u.records, records)
	}
	u.unknown += int64(unknown)
}

// addAges counts the partitions that are known to be behind, of a group that has no age of its own to alert on.
func (u *unnamedLag) addAges(g lag.Group) {
	for _, partition := range g.Partitions {
		if partition.Age > 0 {
			u.exists, u.age = true, max(u.age, partition.Age)
		}
	}
}

func nameGroups(p *page, groups []lag.Group) (named []namedGroup, unnamed unnamedLag) {
	unnamed = unnamedLag{records: lag.Unknown, age: lag.Unknown}
	for _, g := range groups {
		if !p.caller.SeesGroup(g.ID) {
			unnamed.add(g)
			continue
		}
		seen, hidden := g.Split(p.caller.SeesTopic)
		if len(named) >= p.maxSeries {
			hidden = g
		}
		unnamed.add(hidden)
		if seen.Age == lag.Unknown {
			unnamed.addAges(seen)
		}
		named = append(named, namedGroup{seen, label("group", g.ID)})
	}
	// To Prometheus an empty label is no label, so the group with the empty id cannot have a series beside the unnamed one.
	if at := slices.IndexFunc(named, func(g namedGroup) bool { return g.ID == "" }); at >= 0 && unnamed.exists {
		unnamed.add(named[at].Group)
		named = slices.Delete(named, at, at+1)
	}
	return named, unnamed
}

// writeGroups leaves out a lag that is not known, where a zero would hide it.
func writeGroups(p *page, groups []lag.Group, left int) {
	byState := map[classic.State]int64{}
	for _, g := range groups {
		byState[g.State]++
	}
	f := p.gauge("millrace_groups", "Groups that this broker coordinates.")
	for _, state := range []classic.State{classic.Empty, classic.Preparing, classic.Completing, modern.Assigning, modern.Reconciling, classic.Stable} {
		f.add(label("state", string(state)), byState[state])
	}
	p.gauge("millrace_groups_unmeasured", "Groups left out of the other metrics, because the broker has too many offsets to measure.").is(int64(left))

	named, unnamed := nameGroups(p, groups)
	byGroup := func(f *family, add func(*family, *namedGroup)) {
		f.limited()
		for i := range named {
			add(f, &named[i])
		}
	}
	byGroup(p.gauge("millrace_group_members", "The group's members."),
		func(f *family, g *namedGroup) { f.add(g.labels, int64(g.Members)) })

	const worst = " The series without a group is the worst of what the scrape does not name."
	f = p.gauge("millrace_group_lag_records", "The sum of the group's lag in its partitions, if it has any and all are known."+worst)
	f.addRecords("", unnamed.records)
	byGroup(f, func(f *family, g *namedGroup) { f.addRecords(g.labels, g.Records) })

	f = p.gauge("millrace_group_lag_seconds", "The greatest of the group's lags in seconds, if it has any and all are known."+worst)
	f.addAge("", unnamed.age)
	byGroup(f, func(f *family, g *namedGroup) { f.addAge(g.labels, g.Age) })

	f = p.gauge("millrace_group_lag_unknown_partitions", "The group's partitions whose leader has not told where they end. "+
		"The series without a group counts those that the scrape does not name.")
	if unnamed.exists {
		f.is(unnamed.unknown)
	}
	byGroup(f, func(f *family, g *namedGroup) {
		_, unknown := g.Known()
		f.add(g.labels, int64(unknown))
	})

	f = p.gauge("millrace_consumer_lag_records", "The high watermark less the committed offset or, without one, the log start.")
	byGroup(f, func(f *family, g *namedGroup) {
		for _, partition := range g.Partitions {
			f.addRecords(g.labels.withPartition(partition.ID), partition.Records)
		}
	})
	f = p.gauge("millrace_consumer_lag_seconds",
		"The age of the first batch of records past the committed offset, by its timestamp; 0 if there is none.")
	byGroup(f, func(f *family, g *namedGroup) {
		for _, partition := range g.Partitions {
			f.addAge(g.labels.withPartition(partition.ID), partition.Age)
		}
	})
}

func writeDelivery(p *page, counts delivery.Counts) {
	p.gauge("millrace_share_sessions",
		"Sessions of share groups' members on this broker, which group.share.max.share.sessions caps.").is(int64(counts.Sessions))
	p.gauge("millrace_share_records_in_flight",
		"Records from each share group's first unfinished one to the last handed out, in the partitions that this broker delivers from.").is(int64(counts.InFlight))
}

func (f *family) addRecords(l labels, records int64) {
	if records != lag.Unknown {
		f.add(l, records)
	}
}

func (f *family) addAge(l labels, age time.Duration) {
	if age != lag.Unknown {
		f.addSeconds(l, float64(age.Milliseconds())/1000)
	}
}
