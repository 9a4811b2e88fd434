package metrics

import (
	"time"

	"github.com/millrace-broker/millrace/server/internal/group/membership"
	"github.com/millrace-broker/millrace/server/internal/lag"
)

// writeGroups leaves out a lag that is not known, where a zero would hide it.
func writeGroups(p *page, groups []lag.Group, left int) {
	names, byState := make([]labels, len(groups)), map[membership.State]int64{}
	for i, g := range groups {
		names[i] = label("group", g.ID)
		byState[g.State]++
	}
	f := p.gauge("millrace_groups", "Groups that this broker coordinates.")
	for _, state := range []membership.State{membership.Empty, membership.Preparing, membership.Completing, membership.Stable} {
		f.add(label("state", string(state)), byState[state])
	}
	p.gauge("millrace_groups_unmeasured", "Groups left out of the other metrics, because the broker has too many offsets to measure.").is(int64(left))

	byGroup := func(name, help string, add func(*family, labels, *lag.Group)) {
		f := p.gauge(name, help).limited()
		for i := range groups {
			add(f, names[i], &groups[i])
		}
	}
	byGroup("millrace_group_members", "The group's members.", func(f *family, l labels, g *lag.Group) { f.add(l, int64(g.Members)) })
	byGroup("millrace_group_lag_records", "The sum of the group's lag in its partitions, if it has any and all are known.",
		func(f *family, l labels, g *lag.Group) { f.addRecords(l, g.Records) })
	byGroup("millrace_group_lag_seconds", "The greatest of the group's lags in seconds, if it has any and all are known.",
		func(f *family, l labels, g *lag.Group) { f.addAge(l, g.Age) })
	byGroup("millrace_group_lag_unknown_partitions", "The group's partitions whose leader has not told where they end.",
		func(f *family, l labels, g *lag.Group) {
			var unknown int64
			for _, partition := range g.Partitions {
				unknown += oneIf(partition.Records == lag.Unknown)
			}
			f.add(l, unknown)
		})
	byGroup("millrace_consumer_lag_records", "The high watermark less the committed offset or, without one, the log start.", func(f *family, l labels, g *lag.Group) {
		for _, partition := range g.Partitions {
			f.addRecords(l.withPartition(partition.ID), partition.Records)
		}
	})
	byGroup("millrace_consumer_lag_seconds", "The age of the first batch of records past the committed offset, by its timestamp; 0 if there is none.",
		func(f *family, l labels, g *lag.Group) {
			for _, partition := range g.Partitions {
				f.addAge(l.withPartition(partition.ID), partition.Age)
			}
		})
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
