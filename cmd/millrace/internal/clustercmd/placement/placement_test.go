package placement

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/assign"
)

// forSeeds runs a property on random clusters of up to 8 brokers in up to maxRacks racks, loaded unevenly.
func forSeeds(t *testing.T, maxRacks int, property func(c Cluster, rng *rand.Rand) error) {
	t.Helper()
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var c Cluster
		racks := 1 + rng.IntN(maxRacks)
		for id := range 1 + rng.Int32N(8) {
			c.Brokers = append(c.Brokers, assign.Broker{ID: id, Rack: fmt.Sprint("rack", rng.IntN(racks))})
		}
		for topic := range rng.IntN(5) {
			used := 1 + rng.IntN(len(c.Brokers))
			factor := 1 + rng.IntN(min(used, 4))
			for index := range 1 + rng.Int32N(12) {
				p := Partition{Partition: kafka.Partition{Topic: fmt.Sprint("topic", topic), Index: index}}
				for _, id := range rng.Perm(used)[:factor] {
					p.Replicas = append(p.Replicas, int32(id))
				}
				c.Partitions = append(c.Partitions, p)
			}
		}
		if err := property(c, rng); err != nil {
			t.Fatalf("seed %d: %v\n%+v", seed, err, c)
		}
	}
}

// apply returns the cluster after a plan and the number of copies made, and checks what holds for every plan.
func apply(c Cluster, plan Plan) (after Cluster, copies int, err error) {
	after = Cluster{c.Brokers, slices.Clone(c.Partitions)}
	for _, m := range plan.Moves {
		p := &after.Partitions[slices.IndexFunc(c.Partitions, func(p Partition) bool { return p.Partition == m.Partition })]
		down := slices.ContainsFunc(m.To, func(id int32) bool { return !isUp(c, id) })
		repeats := len(slices.Compact(slices.Sorted(slices.Values(m.To)))) < len(m.To)
		if p.Moving || p.Offline || down || repeats || len(m.To) < len(m.From) || !slices.Equal(m.From, p.Replicas) || slices.Equal(m.From, m.To) {
			return after, 0, fmt.Errorf("%+v is no move for %+v", m, *p)
		}
		p.Replicas = m.To
		copies += len(m.Added())
	}
	for _, b := range plan.Brokers {
		if b.Before != loadOf(c, b.Broker) || b.After != loadOf(after, b.Broker) {
			return after, 0, fmt.Errorf("%+v is not what the moves do", b)
		}
	}
	return after, copies, nil
}

func isUp(c Cluster, id int32) bool {
	return slices.ContainsFunc(c.Brokers, func(b assign.Broker) bool { return b.ID == id })
}

func loadOf(c Cluster, id int32) (load Load) {
	for _, p := range c.Partitions {
		if slices.Contains(p.Replicas, id) {
			load.Replicas++
		}
		if p.Replicas[0] == id {
			load.Leaders++
		}
	}
	return load
}

func racksOf(c Cluster, counts func(id int32) bool) int {
	racks := map[string]bool{}
	for _, b := range c.Brokers {
		if counts(b.ID) {
			racks[b.Rack] = true
		}
	}
	return len(racks)
}

func among(ids []int32) func(int32) bool {
	return func(id int32) bool { return slices.Contains(ids, id) }
}

func rebalanced(c Cluster, minFactor int) (after Cluster, copies int, err error) {
	plan, err := Rebalance(c, minFactor)
	if err != nil {
		return c, 0, err
	}
	return apply(c, plan)
}

func TestWithoutRacksReplicasEvenOutInTheFewestCopies(t *testing.T) {
	forSeeds(t, 1, func(c Cluster, _ *rand.Rand) error {
		after, copies, err := rebalanced(c, 0)
		if err != nil {
			return err
		}
		var before []int
		total := 0
		for _, b := range c.Brokers {
			before = append(before, loadOf(c, b.ID).Replicas)
			total += loadOf(c, b.ID).Replicas
		}
		slices.Sort(before)
		needed := 0
		for i, b := range c.Brokers {
			needed += max(0, before[i]-(total+i)/len(before)) // the fullest keep the larger shares
			if held := loadOf(after, b.ID).Replicas; held != total/len(before) && held != (total+len(before)-1)/len(before) {
				return fmt.Errorf("broker %d has %d of %d replicas", b.ID, held, total)
			}
		}
		if copies != needed {
			return fmt.Errorf("%d copies where %d do", copies, needed)
		}
		return nil
	})
}

func TestRebalanceSpreadsOverRacksAndLeavesNothingToImprove(t *testing.T) {
	forSeeds(t, 4, func(c Cluster, rng *rand.Rand) error {
		minFactor := rng.IntN(len(c.Brokers) + 1)
		after, _, err := rebalanced(c, minFactor)
		if err != nil {
			return err
		}
		for i, p := range after.Partitions {
			if len(p.Replicas) != max(minFactor, len(c.Partitions[i].Replicas)) ||
				racksOf(c, among(p.Replicas)) != min(len(p.Replicas), racksOf(c, func(int32) bool { return true })) {
				return fmt.Errorf("%s ends on %v", p.Partition, p.Replicas)
			}
			for _, id := range p.Replicas {
				if loadOf(after, id).Leaders+2 <= loadOf(after, p.Replicas[0]).Leaders {
					return fmt.Errorf("broker %d should lead %s", id, p.Partition)
				}
			}
		}
		for _, a := range c.Brokers {
			for _, b := range c.Brokers {
				if a.Rack == b.Rack && loadOf(after, a.ID).Replicas+2 <= loadOf(after, b.ID).Replicas {
					return fmt.Errorf("brokers %d and %d of one rack are uneven", a.ID, b.ID)
				}
			}
		}
		if again, err := Rebalance(after, minFactor); err != nil || len(again.Moves) > 0 {
			return fmt.Errorf("a second plan has %+v (%w)", again.Moves, err)
		}
		return nil
	})
}

func TestLeadersOfOneReplicationFactorEvenOut(t *testing.T) {
	forSeeds(t, 1, func(c Cluster, _ *rand.Rand) error {
		after, _, err := rebalanced(c, min(4, len(c.Brokers)))
		for _, b := range c.Brokers {
			if led, share := loadOf(after, b.ID).Leaders, len(c.Partitions)/len(c.Brokers); led != share && led != share+1 {
				return fmt.Errorf("broker %d leads %d of %d partitions", b.ID, led, len(c.Partitions))
			}
		}
		return err
	})
}

// disturb stops a broker, takes some partitions offline and sets others moving.
func disturb(c Cluster, rng *rand.Rand) Cluster {
	down := rng.IntN(len(c.Brokers))
	c.Brokers = slices.Delete(c.Brokers, down, down+1)
	for i := range c.Partitions {
		c.Partitions[i].Moving, c.Partitions[i].Offline = rng.IntN(8) == 0, rng.IntN(8) == 0
	}
	return c
}

func TestRebalanceLeavesAloneWhatCannotMove(t *testing.T) {
	forSeeds(t, 3, func(c Cluster, rng *rand.Rand) error {
		c = disturb(c, rng)
		plan, err := Rebalance(c, 0)
		if again, _ := Rebalance(c, 0); err != nil || !reflect.DeepEqual(plan, again) {
			return fmt.Errorf("two plans differ (%w)", err)
		}
		after, _, err := apply(c, plan)
		for i, p := range c.Partitions {
			stuck := p.Moving || p.Offline || slices.ContainsFunc(p.Replicas, func(id int32) bool { return !isUp(c, id) })
			if stuck != isSkipped(plan, p) || stuck && !slices.Equal(p.Replicas, after.Partitions[i].Replicas) {
				return fmt.Errorf("%+v ends on %v, and skipped are %v", p, after.Partitions[i].Replicas, plan.Skipped)
			}
		}
		return err
	})
}

func isSkipped(plan Plan, p Partition) bool {
	return slices.ContainsFunc(plan.Skipped, func(s Skipped) bool { return s.Partition == p.Partition })
}

func TestDrainCopiesOnlyWhatLeavesOrRefuses(t *testing.T) {
	forSeeds(t, 4, func(c Cluster, rng *rand.Rand) error {
		if len(c.Partitions) == 0 {
			return nil
		}
		leaving := []int32{c.Partitions[0].Replicas[0], c.Partitions[rng.IntN(len(c.Partitions))].Replicas[0]}
		if rng.IntN(2) == 0 {
			c = disturb(c, rng)
		}
		return checkDrain(c, leaving)
	})
}

func checkDrain(c Cluster, leaving []int32) error {
	stays := func(id int32) bool { return !slices.Contains(leaving, id) }
	left := len(slices.DeleteFunc(slices.Clone(c.Brokers), func(b assign.Broker) bool { return !stays(b.ID) }))
	fits := !slices.ContainsFunc(c.Partitions, func(p Partition) bool {
		return len(p.Replicas) > left && slices.ContainsFunc(p.Replicas, among(leaving))
	})
	plan, err := Drain(c, leaving)
	if fits != (err == nil) {
		return fmt.Errorf("draining %v: %w", leaving, err)
	}
	after, _, err := apply(c, plan)
	if !fits || err != nil {
		return err
	}
	for i, p := range c.Partitions {
		to := after.Partitions[i].Replicas
		kept := slices.DeleteFunc(slices.Clone(p.Replicas), among(leaving))
		sound := slices.Equal(to, p.Replicas)
		if len(kept) < len(p.Replicas) && !isSkipped(plan, p) {
			copies := len(p.Replicas) - len(kept)
			sound = len(to) == len(p.Replicas) && !slices.ContainsFunc(to, among(leaving)) && len(Move{From: p.Replicas, To: to}.Added()) == copies &&
				racksOf(c, among(to)) == min(racksOf(c, among(kept))+copies, racksOf(c, stays))
		}
		if !sound {
			return fmt.Errorf("draining %v takes %+v to %v", leaving, p, to)
		}
	}
	return nil
}

// grown returns 10 topics on the first brokers of a cluster with three racks.
func grown(first, brokers int32, partitions int) (c Cluster) {
	for id := range brokers {
		c.Brokers = append(c.Brokers, assign.Broker{ID: id, Rack: fmt.Sprint(id % 3)})
	}
	for topic := range 10 {
		placed, _ := assign.Replicas(c.Brokers[:first], partitions/10, 3, rand.New(rand.NewPCG(1, 1)))
		for index, replicas := range placed {
			c.Partitions = append(c.Partitions, Partition{Partition: kafka.Partition{Topic: fmt.Sprint(topic), Index: int32(index)}, Replicas: replicas})
		}
	}
	return c
}

func TestNewBrokersGetTheirShareOfEachTopic(t *testing.T) {
	after, copies, err := rebalanced(grown(3, 6, 120), 0)
	if err != nil || copies != 180 {
		t.Fatalf("%d copies (%v), want half of the 360 replicas", copies, err)
	}
	for topic := range slices.Chunk(after.Partitions, 12) {
		for _, b := range after.Brokers {
			if held := loadOf(Cluster{Partitions: topic}, b.ID).Replicas; held != 6 {
				t.Errorf("broker %d has %d of the 36 replicas of topic %s", b.ID, held, topic[0].Topic)
			}
		}
	}
}

func TestABrokerIsNotDrainedWhileAReplicaIsStillLeavingIt(t *testing.T) {
	c := grown(3, 4, 10)
	c.Partitions[0].Moving, c.Partitions[0].Removing = true, []int32{3}
	if plan, err := Drain(c, []int32{3}); err != nil || len(plan.Moves) > 0 || !isSkipped(plan, c.Partitions[0]) {
		t.Errorf("got %+v (%v)", plan, err)
	}
}

func TestRefusals(t *testing.T) {
	c := grown(3, 4, 10)
	if _, err := Drain(c, []int32{9}); err == nil {
		t.Error("an unknown broker is drained")
	}
	if _, err := Rebalance(c, 5); err == nil {
		t.Error("4 brokers take 5 replicas")
	}
	c.Brokers[3].Rack = ""
	if _, err := Rebalance(c, 0); !errors.Is(err, assign.ErrMixedRacks) {
		t.Errorf("with one broker in no rack: %v", err)
	}
}

func BenchmarkRebalance10000PartitionsFrom9To12Brokers(b *testing.B) {
	c := grown(9, 12, 10_000)
	for b.Loop() {
		if _, err := Rebalance(c, 0); err != nil {
			b.Fatal(err)
		}
	}
}
