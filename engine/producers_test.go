package engine

import "testing"

func TestAFloodOfProducersCostsOnlyItsOwnLogsIdlest(t *testing.T) {
	const limit, flood, steadyID, openID = 100, 2000, 1, 2
	f := newFixture(t, DefaultConfig(), func(o *Options) { o.MaxProducers = limit })
	quiet := f.create(Partition{Topic: "quiet"})
	repeat := func(l *Log, id int64, sequence int32) bool {
		result, err := l.Append(idempotent(id, 0, sequence, "k=v"), AppendOptions{})
		f.ok(err)
		return result.Duplicate
	}
	repeat(quiet, steadyID, 0)
	f.add(transactional(openID, 0, "k=v"))
	for i := range int32(flood) {
		if f.add(idempotent(int64(100+i), 0, 0, "k=v")); i%20 == 0 {
			repeat(f.Log, steadyID, i/20)
		}
		equal(t, "a busy producer is remembered", repeat(f.Log, steadyID, i/20), true)
	}
	equal(t, "another log's producer is remembered", repeat(quiet, steadyID, 0), true)
	f.logged("millrace.max.producers")
	for range 2 {
		equal(t, "the limit holds", len(f.Producers()) <= limit, true)
		equal(t, "the newest producer is remembered", repeat(f.Log, 100+flood-1, 0), true)
		equal(t, "last stable offset", f.Bounds().LastStable, 0)
		f.kill()
	}
	f.ok(f.engine.Close())
	equal(t, "producers of closed logs", f.engine.producers.Load(), 0)
}
