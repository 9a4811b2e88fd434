package metadatacmd

import (
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestOnlyARebuildOfEveryBrokerSkipsTheComparison(t *testing.T) {
	snap := storedTopic(t)
	held, err := snap.decode(t.Context())
	check(t, err)
	s, err := snap.draft(t.Context())
	check(t, err)
	_, err = znode.AskForLogEnds(t.Context(), s, held.topics)
	check(t, err)
	for _, c := range []struct{ compared, awaited []int32 }{{[]int32{1, 2}, []int32{1, 2, 3}}, {[]int32{1, 2, 3}, nil}} {
		check(t, skipLogComparison(t.Context(), s, c.compared))
		_, awaited, err := znode.ReadLogEnds(t.Context(), s)
		check(t, err)
		if !slices.Equal(awaited, c.awaited) {
			t.Errorf("after a rebuild of %v, brokers wait for %v", c.compared, awaited)
		}
	}
}

func TestALogThatRetentionHasEmptiedOutranksAShorterOne(t *testing.T) {
	surveyed := func(broker int32, records int, start int64) []replica {
		logs, err := engine.Open(t.Context(), engine.Options{Dirs: []string{t.TempDir()}})
		check(t, err)
		defer func() { check(t, logs.Close()) }()
		log, err := logs.Create(kafka.Partition{Topic: "t"}, kafka.TopicID{1})
		check(t, err)
		for range records {
			var b batch.Builder
			b.Add(0, nil, nil)
			_, err := log.Append(b.Build(), engine.AppendOptions{LeaderEpoch: 5})
			check(t, err)
		}
		check(t, log.AdvanceStart(start))
		found, err := readReplicas(t.Context(), logs, broker, znode.NewUsedProducerIDs(znode.ProducerIDBlock{}))
		check(t, err)
		return found
	}
	if first := rank(slices.Concat(surveyed(1, 1, 0), surveyed(2, 3, 3)))[0][0]; first.broker != 2 {
		t.Errorf("offsets would go back to %d", first.end)
	}
}
