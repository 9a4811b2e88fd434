//go:build integration

package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// tellKcatsStory is shorter than the others: kcat's only administration is to list topics and offsets.
func tellKcatsStory(t *testing.T, addr string) {
	t.Helper()
	const topic = "kcat"
	other := harness.NewClient(t, []string{addr}, kgo.TransactionalID("beside-kcat"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	_, err := kadm.NewClient(other).CreateTopic(t.Context(), 2, 1, nil, topic)
	harness.Check(t, err)
	kcat := func(input string, args ...string) string {
		command := harness.Kcat(t, append([]string{"-b", addr}, args...)...)
		command.Stdin = strings.NewReader(input)
		return command.Must()
	}
	consume := func(want ...string) {
		t.Helper()
		got := strings.Fields(kcat("", "-G", "kcat-readers", "-X", "auto.offset.reset=earliest", "-X", "isolation.level=read_committed",
			"-c", "2", "-f", `%k,%s,%h\n`, topic))
		if !slices.Equal(got, want) {
			t.Fatalf("the group reads %q, want %q", got, want)
		}
	}

	kcat("a:1\nb:2\n", "-P", "-t", topic, "-p", "0", "-K:", "-H", "h=水車", "-X", "enable.idempotence=true")
	consume("a,1,h=水車", "b,2,h=水車")

	harness.Check(t, other.BeginTransaction())
	harness.Check(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 0, Value: []byte("aborted")}).FirstErr())
	harness.Check(t, other.EndTransaction(t.Context(), kgo.TryAbort))
	kcat("c:3\nd:4\n", "-P", "-t", topic, "-p", "0", "-K:", "-X", "transactional.id=kcat")
	consume("c,3,", "d,4,")

	for want, args := range map[string][]string{
		`topic "kcat" with 2 partitions`: {"-L", "-t", topic},
		"kcat [0] offset 7":              {"-Q", "-t", topic + ":0:-1"}, // five records and two markers
	} {
		harness.Eventually(t, "kcat to print "+want, func() error {
			if got := kcat("", args...); !strings.Contains(got, want) {
				return fmt.Errorf("it prints %q", got)
			}
			return nil
		})
	}
}
