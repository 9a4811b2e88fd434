package node

import (
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

// Each benchmark runs at two sizes, and its figure for one member or group should be about the same at both.

// benchConnections is how many clients commit at once for the benchmarks of many groups.
const benchConnections = 64

func eachMember(b *testing.B, members []*groupClient, do func(*groupClient) error) {
	b.Helper()
	var work errgroup.Group
	for _, g := range members {
		work.Go(func() error { return do(g) })
	}
	must(b, work.Wait())
}

// formGroup returns a stable group, its leader first.
func formGroup(b *testing.B, broker *testBroker, size int) []*groupClient {
	b.Helper()
	members := []*groupClient{broker.groupClient("g", "a").enter()}
	var entered []<-chan error
	for range size - 1 {
		g := broker.groupClient("g", "a")
		members, entered = append(members, g), append(entered, g.enterLater())
	}
	eventually(b, "every join", func() bool { return len(members[0].describe(5).Members) == size })
	members[0].enter()
	for _, done := range entered {
		must(b, <-done)
	}
	return members
}

// BenchmarkRebalance times a whole rebalance: of one group with each member on its own connection, or of many groups of one.
func BenchmarkRebalance(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			members := formGroup(b, startGroupBroker(b), size)
			topics := []string{"a", "b"}
			for round := 1; b.Loop(); round++ {
				eachMember(b, members, func(g *groupClient) error {
					g.topics = topics[round%2:][:1]
					return g.tryEnter()
				})
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/member")
		})
	}
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("groups=", count), func(b *testing.B) {
			many := fillWithGroups(b, startGroupBroker(b), count, true)
			for b.Loop() {
				many.each(b, (*groupClient).tryEnter) // a leader that joins again starts a rebalance
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/group")
		})
	}
}

// commitInTurn has the clients share b.N commits of two partitions each.
func commitInTurn(b *testing.B, clients []*groupClient, groupOf func(n int64) string) {
	b.Helper()
	var commits atomic.Int64
	b.ResetTimer()
	eachMember(b, clients, func(g *groupClient) error {
		for n := commits.Add(1); n <= int64(b.N); n = commits.Add(1) {
			g.group = groupOf(n)
			if err := g.tryCommit(g.commitRequest("a", n, n)); err != nil {
				return err
			}
		}
		return nil
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
}

// manyGroups has a client for each group. They take turns on the connections of a few idle ones.
type manyGroups struct{ idle, groups []*groupClient }

func (m manyGroups) each(b *testing.B, do func(*groupClient) error) {
	b.Helper()
	var taken atomic.Int64
	eachMember(b, m.idle, func(idle *groupClient) error {
		for n := taken.Add(1); n <= int64(len(m.groups)); n = taken.Add(1) {
			g := m.groups[n-1]
			g.conn = idle.conn
			if err := do(g); err != nil {
				return err
			}
		}
		return nil
	})
}

// fillWithGroups gives each of count groups two offsets and perhaps a member.
func fillWithGroups(b *testing.B, broker *testBroker, count int, withMember bool) (many manyGroups) {
	b.Helper()
	for range benchConnections {
		many.idle = append(many.idle, broker.groupClient("", "a"))
	}
	for n := range count {
		g := *many.idle[0]
		g.group, g.sessionMs = fmt.Sprint("g", n), 1_800_000
		many.groups = append(many.groups, &g)
	}
	many.each(b, func(g *groupClient) error { return g.tryCommit(g.commitRequest("a", 1, 1)) })
	if withMember {
		many.each(b, (*groupClient).tryEnter)
	}
	return many
}

func BenchmarkOffsetCommit(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			commitInTurn(b, formGroup(b, startGroupBroker(b), size), func(int64) string { return "g" })
		})
	}
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("groups=", count), func(b *testing.B) {
			many := fillWithGroups(b, startGroupBroker(b), count, false)
			commitInTurn(b, many.idle, func(n int64) string { return many.groups[n%int64(count)].group })
		})
	}
}

// BenchmarkGroupLoad times the load of one partition that holds all the groups.
func BenchmarkGroupLoad(b *testing.B) {
	load := func(b *testing.B, broker *testBroker, count int, unit string) {
		b.Helper()
		for b.Loop() {
			broker.reloadGroups()
		}
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), unit)
	}
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			broker := startGroupBroker(b)
			formGroup(b, broker, size)
			load(b, broker, size, "ns/member")
		})
	}
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("groups=", count), func(b *testing.B) {
			broker := startGroupBroker(b)
			fillWithGroups(b, broker, count, true)
			load(b, broker, count, "ns/group")
		})
	}
}
