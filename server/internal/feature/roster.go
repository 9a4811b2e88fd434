package feature

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// maxRemembered is the size of the roster above which it keeps only the brokers that are registered or hold a replica.
const maxRemembered = 1000

// known has the names that features go by in the store. The roster keeps a later release's names as they are.
var known = []struct {
	feature kafka.Features
	name    string
}{
	{kafka.NewGroups, "new_groups"},
	{kafka.TransactionsV2, "transactions_v2"},
}

// Names returns what a broker that serves the features says in its registration.
func Names(features kafka.Features) (names []string) {
	for _, k := range known {
		if features.Has(k.feature) {
			names = append(names, k.name)
		}
	}
	return names
}

func named(names []string) (features kafka.Features) {
	for _, k := range known {
		if slices.Contains(names, k.name) {
			features |= k.feature
		}
	}
	return features
}

// announcements has the names of the features that each of some brokers serves.
type announcements map[int32][]string

// common returns, in order, the features that every broker serves.
func (a announcements) common() (names []string) {
	first := true
	for _, serves := range a {
		if first {
			names, first = slices.Sorted(slices.Values(serves)), false
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(serves, name) })
	}
	return names
}

// lacking returns, in order, the brokers that do not serve a feature.
func (a announcements) lacking(name string) []int32 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(id int32) bool { return slices.Contains(a[id], name) })
}

func (a announcements) has(id int32) bool {
	_, found := a[id]
	return found
}

// seeing returns the roster with the live brokers' announcements laid over the remembered ones.
func seeing(r znode.Roster, live announcements) znode.Roster {
	all := announcements{}
	maps.Copy(all, r.Serves)
	maps.Copy(all, live)
	r.Serves = all
	r.NeverRegistered = slices.DeleteFunc(slices.Clone(r.NeverRegistered), live.has)
	return r
}

// heldBy returns the roster as it is when exactly the holders are assigned replicas. It drops
// the brokers that are gone, hold no replica, and would keep a feature from the live ones.
//
// A holder that the roster lacks may be an older broker that is down. But if registrations have been
// watched since before it was assigned, it holds nothing: a mistyped id must not withdraw the features.
func heldBy(r znode.Roster, holders []int32, live announcements, watched bool) znode.Roster {
	all, wanted := announcements(maps.Clone(r.Serves)), live.common()
	maps.DeleteFunc(all, func(id int32, serves []string) bool {
		lacks := slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(serves, name) })
		return !live.has(id) && !slices.Contains(holders, id) && (lacks || len(r.Serves) > maxRemembered)
	})
	var never []int32
	for _, id := range holders {
		switch {
		case all.has(id):
		case watched || slices.Contains(r.NeverRegistered, id):
			never = append(never, id)
		case len(all) <= maxRemembered:
			all[id] = nil
		}
	}
	r.Serves, r.NeverRegistered = all, never[:min(len(never), maxRemembered)]
	return r
}

func same(a, b znode.Roster) bool {
	return maps.EqualFunc(a.Serves, b.Serves, slices.Equal) && slices.Equal(a.NeverRegistered, b.NeverRegistered)
}

func offered(r znode.Roster) []string { return announcements(r.Serves).common() }

// nextEpoch is no lower than the time, so that clients also see it rise when the cluster has moved to another store.
func nextEpoch(stored, next znode.Roster, now time.Time) int64 {
	if slices.Equal(offered(stored), offered(next)) {
		return stored.Epoch
	}
	return max(stored.Epoch+1, now.UnixMilli())
}
