//go:build interop

package apps

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestStreamsCountsExactlyOnceAcrossAKill(t *testing.T) {
	t.Run(harness.Release3.Version, func(t *testing.T) { countAcrossAKill(t, harness.Release3, startMillrace(t)) })
	t.Run(harness.Release4.Version, func(t *testing.T) {
		counts := countAcrossAKill(t, harness.Release4, startQuorum(t))
		// Under version 1 of transactions, the first life would have kept one epoch.
		if !slices.ContainsFunc(counts, func(r *kgo.Record) bool {
			return r.ProducerID == counts[0].ProducerID && r.ProducerEpoch != counts[0].ProducerEpoch
		}) {
			t.Error("Streams has not used version 2 of transactions")
		}
	})
}

// countAcrossAKill returns the counts that the first life wrote, committed or not.
func countAcrossAKill(t *testing.T, release harness.Release, c cluster) (firstLife []*kgo.Record) {
	t.Helper()
	const partitions, hangingWord = 3, "hang"
	wordCount := release.WithJars(t, "testdata/streams/pom.xml").WithProgram(t, "testdata/WordCount.java")
	c.brokers[0].CreateTopic("lines", partitions, 3, nil)
	c.brokers[0].CreateTopic("counts", partitions, 3, nil)
	// Each life has an empty state directory, so the second has only the changelog to go by.
	start := func(hangAfter string) *harness.Process {
		return harness.StartProcess(t, wordCount.Tool(t, "WordCount", c.servers, t.TempDir(), hangAfter).Args...)
	}
	producer, rng, want, total := c.producer(t), rand.New(rand.NewPCG(1, 2)), map[string]int{}, 0
	send := func(more ...string) {
		var lines []string
		for range 500 {
			lines = append(lines, fmt.Sprintf("w%d w%d w%d", rng.IntN(40), rng.IntN(40), rng.IntN(40)))
		}
		lines = append(lines, more...)
		for word := range strings.FieldsSeq(strings.Join(lines, " ")) {
			want[word]++
			total++
		}
		produce(t, producer, "lines", partitions, lines...)
	}

	first := start(hangingWord)
	send()
	c.readCommitted(t, "counts", total)
	send(hangingWord)
	firstLife = c.readUntil(t, "counts", kgo.ReadUncommitted(), func(records []*kgo.Record) bool {
		return slices.ContainsFunc(records, func(r *kgo.Record) bool { return string(r.Key) == hangingWord })
	})
	first.Kill()
	c.brokers[0].Stop() // leaders and coordinators move too

	second := start("none")
	send(hangingWord)
	second.AwaitLog("restored records of totals")
	got := map[string]int{}
	for _, r := range c.readCommitted(t, "counts", total) {
		word := string(r.Key)
		if got[word]++; string(r.Value) != strconv.Itoa(got[word]) {
			t.Fatalf("count number %d of %q is %s", got[word], word, r.Value)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the totals are %v, want %v", got, want)
	}

	c.awaitSetting(t, "wordcount-totals-changelog", "cleanup.policy", "compact")
	harness.Eventually(t, "Streams to purge its repartition topic", func() error {
		const topic = "wordcount-words-repartition"
		starts, err := c.admin.ListStartOffsets(t.Context(), topic)
		if err == nil && starts[topic][0].Offset <= 0 {
			err = fmt.Errorf("it starts at %+v", starts)
		}
		return err
	})
	return firstLife
}
