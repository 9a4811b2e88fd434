// Package assign decides which brokers hold the replicas of new partitions.
//
// Brokers stand in a ring in which neighbours are on different racks as far as
// possible. Leaders go round the ring one by one. Followers are taken at a
// distance from the leader that changes with every lap, so that the partitions
// of a failed broker fall to many others and not to one. The package has no
// state.
package assign

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// Reasons for which no assignment can be made.
var (
	ErrPartitions = errors.New("invalid number of partitions")
	ErrFactor     = errors.New("invalid replication factor")
	ErrMixedRacks = errors.New("only some brokers have a rack")
)

// Broker is a broker that can take replicas.
type Broker struct {
	ID   int32
	Rack string // empty if it has none
}

// Replicas places a new topic: for each partition it returns factor brokers,
// the preferred leader first. No rack holds a second replica of a partition
// until every rack holds one. rng picks where in the ring the topic starts;
// nil means the global source. The caller bounds partitions.
func Replicas(brokers []Broker, partitions, factor int, rng *rand.Rand) ([][]int32, error) {
	r, err := newRing(brokers, partitions, factor)
	if err != nil {
		return nil, err
	}
	intN := rand.IntN
	if rng != nil {
		intN = rng.IntN
	}
	return r.place(intN(len(r.brokers)), intN(len(r.brokers)), 0, partitions), nil
}

// Extend places add more partitions of a topic, with the replication factor of
// its first, and returns the new ones only. Their leaders go on round the ring
// from where the existing ones stopped.
func Extend(brokers []Broker, existing [][]int32, add int) ([][]int32, error) {
	if len(existing) == 0 {
		return nil, fmt.Errorf("%w: the topic has none to extend", ErrPartitions)
	}
	r, err := newRing(brokers, add, len(existing[0]))
	if err != nil {
		return nil, err
	}
	start := max(0, slices.IndexFunc(r.brokers, func(b Broker) bool { return b.ID == existing[0][0] }))
	return r.place(start, start, len(existing), add), nil
}

type ring struct {
	brokers []Broker
	factor  int
}

func newRing(brokers []Broker, partitions, factor int) (ring, error) {
	switch {
	case partitions < 1:
		return ring{}, fmt.Errorf("%w: %d is less than 1", ErrPartitions, partitions)
	case factor < 1:
		return ring{}, fmt.Errorf("%w: %d is less than 1", ErrFactor, factor)
	case factor > len(brokers):
		return ring{}, fmt.Errorf("%w: %d is larger than the number of available brokers, %d", ErrFactor, factor, len(brokers))
	}
	byRack := make(map[string][]Broker)
	for _, b := range slices.SortedFunc(slices.Values(brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) }) {
		byRack[b.Rack] = append(byRack[b.Rack], b)
	}
	if rackless := byRack[""]; len(rackless) > 0 && len(byRack) > 1 {
		return ring{}, fmt.Errorf("%w: set broker.rack on broker %d, or assign the replicas yourself", ErrMixedRacks, rackless[0].ID)
	}
	r := ring{factor: factor}
	racks := slices.Sorted(maps.Keys(byRack))
	for depth := 0; len(r.brokers) < len(brokers); depth++ {
		for _, rack := range racks {
			if depth < len(byRack[rack]) {
				r.brokers = append(r.brokers, byRack[rack][depth])
			}
		}
	}
	return r, nil
}

// place assigns count partitions from index first, for a topic whose partition
// 0 is led from position start and whose first lap has the number lap.
func (r ring) place(start, lap, first, count int) [][]int32 {
	assignment := make([][]int32, count)
	for i := range assignment {
		partition := first + i
		assignment[i] = r.replicas((start+partition)%len(r.brokers), lap+partition/len(r.brokers))
	}
	return assignment
}

// replicas walks the ring from some way past the leader, taking the brokers on
// the racks that hold the fewest replicas so far.
func (r ring) replicas(leader, lap int) []int32 {
	others := len(r.brokers) - 1
	replicas := append(make([]int32, 0, r.factor), r.brokers[leader].ID)
	perRack := map[string]int{r.brokers[leader].Rack: 1}
	for rackLimit := 1; len(replicas) < r.factor; rackLimit++ {
		for step := 0; step < others && len(replicas) < r.factor; step++ {
			b := r.brokers[(leader+1+(lap+step)%others)%len(r.brokers)]
			if perRack[b.Rack] < rackLimit && !slices.Contains(replicas, b.ID) {
				replicas = append(replicas, b.ID)
				perRack[b.Rack]++
			}
		}
	}
	return replicas
}
