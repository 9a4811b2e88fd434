package machine

import "slices"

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
