package config

import (
	"slices"
	"testing"
)

func TestDefaultsFitTheMemoryLimit(t *testing.T) {
	defer func(original func() int64) { memoryLimit = original }(memoryLimit)
	for limit, want := range map[int64]int{1: 16 << 20, 384 << 20: 48 << 20, 8 << 30: 100 << 20} {
		memoryLimit = func() int64 { return limit }
		b := mustLoad(t)
		equal(t, SocketRequestMaxBytes.Of(b), want)
		equal(t, SocketRequestMaxBytes.Of(mustLoad(t, "socket.request.max.bytes=200000000")), 200_000_000)
	}

	memoryLimit = func() int64 { return 384 << 20 }
	entries := mustLoad(t).Describe()
	described := entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Name == MaxPartitions.Key() })]
	equal(t, *described.Value, "12288")
}
