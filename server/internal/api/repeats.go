package api

import "slices"

// withoutRepeats keeps the first mention of each item, in place. A request that
// named something large many times would otherwise get a response without bound.
func withoutRepeats[T comparable](items []T) []T {
	return withoutRepeatsBy(items, func(item T) T { return item })
}

func withoutRepeatsBy[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}
