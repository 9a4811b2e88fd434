package config

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// TestMain keeps the defaults from depending on the machine.
func TestMain(m *testing.M) {
	memoryBudget = func() int64 { return 1 << 40 }
	m.Run()
}

func withBudget(t *testing.T, bytes int64) {
	t.Helper()
	original := memoryBudget
	t.Cleanup(func() { memoryBudget = original })
	memoryBudget = func() int64 { return bytes }
}

func described(b *Broker, key string) string {
	entries := b.Describe()
	return *entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Name == key })].Value
}

func TestTheDefaultsTogetherFitTheBudget(t *testing.T) {
	for _, budget := range []int64{128 << 20, 384e6, 1536 << 20, 12 << 30} {
		withBudget(t, budget)
		b, total := mustLoad(t), 0.0
		for key, s := range shares {
			limit, err := strconv.ParseFloat(described(b, key), 64)
			if err != nil {
				t.Fatal(err)
			}
			if !s.borrowed {
				total += limit * s.unitBytes
			}
		}
		if total > 0.971*float64(budget) {
			t.Errorf("the defaults take %.0f bytes of %d", total, budget)
		}
	}
}

func TestDefaultsFitTheMemoryLimit(t *testing.T) {
	for budget, want := range map[int64]int{1: 5_368_708, 384e6: 15_360_000, 8 << 30: 100 << 20} {
		withBudget(t, budget)
		equal(t, SocketRequestMaxBytes.Of(mustLoad(t)), want)
		equal(t, SocketRequestMaxBytes.Of(mustLoad(t, "socket.request.max.bytes=200000000")), 200_000_000)
	}
}

func TestFewerConnectionsFitWithTLS(t *testing.T) {
	withBudget(t, 384e6)
	const withTLS = "listeners=PLAINTEXT://:9092,SASL_SSL://:9093"
	equal(t, MaxConnections.Of(mustLoad(t)), 1500)
	equal(t, MaxConnections.Of(mustLoad(t, withTLS)), 625)
	equal(t, MaxConnections.Of(mustLoad(t, withTLS, "max.connections=20000")), 20000)
	equal(t, described(mustLoad(t, withTLS), MaxConnections.Key()), "625")

	withBudget(t, 64<<30)
	equal(t, MaxConnections.Of(mustLoad(t, withTLS)), 100_000)
}

func TestTheManualHasEveryShare(t *testing.T) {
	page, err := os.ReadFile("../../docs/limits.md")
	if err != nil {
		t.Fatal(err)
	}
	withBudget(t, 384e6)
	for key, s := range shares {
		cells := fmt.Sprintf("| `%s` | %d%% | %s |", key, s.percent, described(mustLoad(t), key))
		if !s.borrowed && !strings.Contains(strings.ReplaceAll(string(page), ",", ""), cells) {
			t.Errorf("docs/limits.md lacks a row with %s", cells)
		}
	}
}
