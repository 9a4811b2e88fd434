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
