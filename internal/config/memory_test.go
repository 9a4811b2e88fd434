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

func TestFewerConnectionsFitWithTLS(t *testing.T) {
	defer func(original func() int64) { memoryLimit = original }(memoryLimit)
	memoryLimit = func() int64 { return 384 << 20 }
	const withTLS = "listeners=PLAINTEXT://:9092,SASL_SSL://:9093"
	equal(t, MaxConnections.Of(mustLoad(t)), 12288)
	equal(t, MaxConnections.Of(mustLoad(t, withTLS)), 4096)
	equal(t, MaxConnections.Of(mustLoad(t, withTLS, "max.connections=20000")), 20000)
	entries := mustLoad(t, withTLS).Describe()
	equal(t, *entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Name == MaxConnections.Key() })].Value, "4096")

	memoryLimit = func() int64 { return 64 << 30 }
	equal(t, MaxConnections.Of(mustLoad(t, withTLS)), 100_000)
}
