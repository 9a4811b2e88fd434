package assign

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// cluster returns brokers with ids 10, 20, ... on racks of the given sizes.
func cluster(rackSizes ...int) []Broker {
	var brokers []Broker
	for rack, size := range rackSizes {
		for range size {
			brokers = append(brokers, Broker{ID: int32(10 * (len(brokers) + 1)), Rack: fmt.Sprint("rack", rack)})
		}
	}
	return brokers
}

func seeded(t *rapid.T) *rand.Rand {
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
}

func TestReplicasAreDistinctAndSpanRacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rackSizes := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 5).Draw(t, "rackSizes")
		brokers := cluster(rackSizes...)
		factor := rapid.IntRange(1, len(brokers)).Draw(t, "factor")
		assignment, err := Replicas(brokers, 50, factor, seeded(t))
		if err != nil || len(assignment) != 50 {
			t.Fatalf("got %d partitions, %v", len(assignment), err)
		}
		for _, replicas := range assignment {
			ids, racks := map[int32]bool{}, map[string]bool{}
			for _, id := range replicas {
				ids[id], racks[brokers[id/10-1].Rack] = true, true
			}
			if len(replicas) != factor || len(ids) != factor || len(racks) != min(factor, len(rackSizes)) {
				t.Fatalf("replicas %v are on %d racks", replicas, len(racks))
			}
		}
	})
}

func TestEqualRacksShareTheLoadEqually(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		brokers := cluster(slices.Repeat([]int{rapid.IntRange(1, 5).Draw(t, "rackSize")}, rapid.IntRange(1, 4).Draw(t, "racks"))...)
		factor, laps := rapid.IntRange(1, len(brokers)).Draw(t, "factor"), rapid.IntRange(1, 6).Draw(t, "laps")
		assignment, err := Replicas(brokers, laps*len(brokers), factor, seeded(t))
		if err != nil {
			t.Fatal(err)
		}
		led, held := map[int32]int{}, map[int32]int{}
		for _, replicas := range assignment {
			led[replicas[0]]++
			for _, id := range replicas {
				held[id]++
			}
		}
		for _, b := range brokers {
			if led[b.ID] != laps || held[b.ID] != laps*factor {
				t.Fatalf("broker %d leads %d and holds %d of %v", b.ID, led[b.ID], held[b.ID], assignment)
			}
		}
	})
}

func TestAFailedLeadersPartitionsFallToEveryOtherBroker(t *testing.T) {
	assignment, err := Replicas([]Broker{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4}, {ID: 5}}, 20, 3, nil)
	if err != nil {
		t.Fatal(err)
	}
	var heirs []int32
	for _, replicas := range assignment {
		if replicas[0] == 1 {
			heirs = append(heirs, replicas[1])
		}
	}
	if slices.Sort(heirs); !slices.Equal(heirs, []int32{2, 3, 4, 5}) {
		t.Errorf("broker 1's partitions fall to %v", heirs)
	}
}

func TestExtendContinuesTheRoundOfLeaders(t *testing.T) {
	added, err := Extend(cluster(4), [][]int32{{30, 10}, {40, 20}}, 2)
	if err != nil || len(added) != 2 || added[0][0] != 10 || added[1][0] != 20 || len(added[0]) != 2 {
		t.Errorf("got %v, %v", added, err)
	}
}

func TestRefusals(t *testing.T) {
	refusal := func(_ [][]int32, err error) error { return err }
	for name, c := range map[string]struct{ got, want error }{
		"no partitions":       {refusal(Replicas(cluster(2), 0, 1, nil)), ErrPartitions},
		"no replicas":         {refusal(Replicas(cluster(2), 1, 0, nil)), ErrFactor},
		"too few brokers":     {refusal(Replicas(cluster(2), 1, 3, nil)), ErrFactor},
		"no brokers":          {refusal(Replicas(nil, 1, 1, nil)), ErrFactor},
		"a broker lacks rack": {refusal(Replicas(append(cluster(2), Broker{ID: 7}), 1, 1, nil)), ErrMixedRacks},
		"nothing to extend":   {refusal(Extend(cluster(2), nil, 1)), ErrPartitions},
		"empty replica list":  {refusal(Extend(cluster(2), [][]int32{{}}, 1)), ErrFactor},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
