package assignor

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace-broker/millrace/internal/kafka"
)

func subscribe(partitions ...int32) *Subscription {
	s := &Subscription{}
	for i, count := range partitions {
		if count > 0 {
			s.Topics = append(s.Topics, Topic{kafka.TopicID{byte(i + 1)}, count})
		}
	}
	return s
}

func alike(count int, s *Subscription) []Member {
	return slices.Repeat([]Member{{Subscription: s}}, count)
}

func settle(assign Func, members []Member) (moved int) {
	for i, share := range assign(members) {
		for _, p := range share {
			if !slices.Contains(members[i].Previous, p) {
				moved++
			}
		}
		members[i].Previous = share
	}
	return moved
}

// drawMembers returns members with any subscriptions, whose previous partitions overlap or do not exist.
func drawMembers(t *rapid.T) []Member {
	sizes := rapid.SliceOfN(rapid.Int32Range(1, 9), 1, 4).Draw(t, "topics")
	subscriptions := make([]*Subscription, rapid.IntRange(1, 4).Draw(t, "subscriptions"))
	for i := range subscriptions {
		wanted := slices.Clone(sizes)
		for j := range wanted {
			wanted[j] *= rapid.Int32Range(0, 1).Draw(t, "wanted")
		}
		subscriptions[i] = subscribe(wanted...)
	}
	partition := rapid.Custom(func(t *rapid.T) kafka.PartitionID {
		return kafka.PartitionID{Topic: kafka.TopicID{rapid.ByteRange(1, 5).Draw(t, "topic")}, Index: rapid.Int32Range(-1, 9).Draw(t, "index")}
	})
	members := make([]Member, rapid.IntRange(0, 12).Draw(t, "members"))
	for i := range members {
		previous := rapid.SliceOfDistinct(partition, rapid.ID).Draw(t, "previous")
		slices.SortFunc(previous, kafka.PartitionID.Compare)
		members[i] = Member{rapid.SampledFrom(subscriptions).Draw(t, "subscription"), previous}
	}
	return members
}

func TestEveryPartitionGoesToASubscriber(t *testing.T) {
	for name, assign := range map[string]Func{"uniform": Uniform, "range": Range, "simple": Simple} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			members := drawMembers(t)
			settle(assign, members)
			owners := map[kafka.PartitionID]int{}
			for _, m := range members {
				wanted := m.Subscription.partitions()
				if !slices.IsSortedFunc(m.Previous, kafka.PartitionID.Compare) || name == "simple" && len(wanted) > 0 && len(m.Previous) == 0 {
					t.Fatalf("a member has %v", m.Previous)
				}
				for _, p := range m.Previous {
					if owners[p]++; !slices.Contains(wanted, p) || owners[p] > 1 && name != "simple" {
						t.Fatalf("%v has a second owner, or one that does not want it", p)
					}
				}
			}
			wantAllOwned(t, members, owners)
		}))
	}
}

func wantAllOwned(t *rapid.T, members []Member, owners map[kafka.PartitionID]int) {
	for _, m := range members {
		for _, p := range m.Subscription.partitions() {
			if owners[p] == 0 {
				t.Fatalf("%v has no owner", p)
			}
		}
	}
}

func TestUniformIsLevelAndThenStays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := drawMembers(t)
		settle(Uniform, members)
		for _, giver := range members {
			for _, taker := range members {
				wanted := func(p kafka.PartitionID) bool { return slices.Contains(taker.Subscription.partitions(), p) }
				if len(giver.Previous) > len(taker.Previous)+1 && slices.ContainsFunc(giver.Previous, wanted) {
					t.Fatalf("one member has %v, and another that could help has %v", giver.Previous, taker.Previous)
				}
			}
		}
		if moved := settle(Uniform, members); moved > 0 {
			t.Fatalf("%d partitions moved for no reason", moved)
		}
	})
}

func TestOnlyANewcomersOrALeaversPartitionsMove(t *testing.T) {
	for _, c := range []struct {
		assign           Func
		members, joining int
	}{{Uniform, 1, 60}, {Uniform, 11, 10}, {Uniform, 50, 2}, {Uniform, 120, 0}, {Simple, 11, 10}, {Simple, 150, 1}} {
		s := subscribe(100, 20)
		members := alike(c.members, s)
		settle(c.assign, members)
		members = slices.Insert(members, 0, Member{Subscription: s})
		if moved := settle(c.assign, members); moved != c.joining {
			t.Errorf("joining %d members moved %d partitions, want %d", c.members, moved, c.joining)
		}
		if moved, had := settle(c.assign, members[1:]), len(members[0].Previous); moved > had {
			t.Errorf("leaving %d members moved %d partitions, of which the leaver had %d", c.members, moved, had)
		}
	}
}

func TestRangeKeepsEqualNumbersTogether(t *testing.T) {
	var got []string
	for _, share := range Range(alike(3, subscribe(4, 4))) {
		text := ""
		for _, p := range share {
			text += fmt.Sprintf("%d:%d ", p.Topic[0], p.Index)
		}
		got = append(got, text)
	}
	if want := []string{"1:0 1:1 2:0 2:1 ", "1:2 2:2 ", "1:3 2:3 "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSimpleSharesPartitionsEvenly(t *testing.T) {
	sharers := map[kafka.PartitionID]int{}
	for _, share := range Simple(alike(12, subscribe(3))) {
		sharers[share[0]]++
	}
	for p, count := range sharers {
		if count != 4 {
			t.Errorf("%v has %d members, want 4", p, count)
		}
	}
}

func BenchmarkJoin(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			s := subscribe(slices.Repeat([]int32{int32(size)}, 10)...)
			members := alike(size, s)
			settle(Uniform, members)
			members = append(members, Member{Subscription: s})
			b.ReportAllocs()
			for b.Loop() {
				Uniform(members)
			}
		})
	}
}
