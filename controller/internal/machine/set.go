package machine

import (
	"cmp"
	"maps"
	"slices"
)

// set is usable as its zero value.
type set[T comparable] map[T]struct{}

func (s *set[T]) add(member T) {
	if *s == nil {
		*s = set[T]{}
	}
	(*s)[member] = struct{}{}
}

func (s *set[T]) has(member T) bool {
	_, ok := (*s)[member]
	return ok
}

// take empties the set and returns what it held, in order.
func (s *set[T]) take(order func(a, b T) int) []T {
	members := slices.SortedFunc(maps.Keys(*s), order)
	*s = nil
	return members
}

func sortedValues[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// keep returns the brokers that pass the test. If all do, that is ids itself.
func keep(ids []int32, test func(int32) bool) []int32 {
	fails := func(id int32) bool { return !test(id) }
	if !slices.ContainsFunc(ids, fails) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), fails)
}

func without(ids, others []int32) []int32 {
	return keep(ids, func(id int32) bool { return !slices.Contains(others, id) })
}

func within(ids, others []int32) []int32 {
	return keep(ids, func(id int32) bool { return slices.Contains(others, id) })
}

func sameMembers(a, b []int32) bool {
	return len(a) == len(b) && len(without(a, b)) == 0 && len(without(b, a)) == 0
}
