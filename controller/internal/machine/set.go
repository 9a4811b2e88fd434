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

// keep returns the elements that pass the test. If all do, that is list itself.
func keep[T any](list []T, test func(T) bool) []T {
	fails := func(element T) bool { return !test(element) }
	if !slices.ContainsFunc(list, fails) {
		return list
	}
	return slices.DeleteFunc(slices.Clone(list), fails)
}

// union lists each broker once, in the order of its first appearance.
func union(first []int32, others ...[]int32) []int32 {
	for _, ids := range others {
		first = append(slices.Clip(first), without(ids, first)...)
	}
	return first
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
