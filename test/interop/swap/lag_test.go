//go:build integration

package swap

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// The question about lag carries a tagged field of ours, which Kafka must skip.
func TestLagInAPartitionThatKafkaLeads(t *testing.T) {
	brokers := harness.StartCluster(t, harness.StartZooKeeper(t),
		harness.Settings{"offsets.topic.num.partitions": "2", "offsets.topic.replication.factor": "1"}, harness.Millrace, harness.Kafka)
	ours := brokers[0]
	ours.CreateTopic("orders", 2, 1, nil) // one partition on each broker
	client := ours.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var offsets kadm.Offsets
	for index := range int32(2) {
		harness.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: index}).FirstErr())
		offsets.AddOffset("orders", index, 0, -1)
	}
	for _, group := range []string{"a", "b"} { // and one group
		harness.Eventually(t, "a commit", func() error { return kadm.NewClient(client).CommitAllOffsets(t.Context(), group, offsets) })
	}

	harness.Eventually(t, "lag in records for both partitions, and in seconds for ours", func() error {
		resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(ours.HTTPOrigin() + "/metrics")
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }() // it was only read
		body, err := io.ReadAll(resp.Body)
		var lags []string
		for line := range strings.Lines(string(body)) {
			if strings.HasPrefix(line, "millrace_consumer_lag_") {
				lags = append(lags, line)
			}
		}
		if err == nil && (len(lags) != 3 || !strings.HasSuffix(lags[0], "} 1\n") || !strings.HasSuffix(lags[1], "} 1\n") || !strings.Contains(lags[2], "_seconds{")) {
			err = fmt.Errorf("got %q", lags)
		}
		return err
	})
}
