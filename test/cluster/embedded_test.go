//go:build integration

package cluster

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/server"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestThreeEmbeddedBrokersTakeThreeReplicasAtOnce(t *testing.T) {
	t.Parallel()
	zk := harness.StartZooKeeper(t)
	for round := range 5 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			var addrs []string
			for range 3 {
				broker, err := server.Start(t.Context(), server.Options{Settings: []string{
					"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + t.TempDir(), "controlled.shutdown.enable=false",
					fmt.Sprint("zookeeper.connect=", zk.Connect(), "/", round),
				}})
				harness.Check(t, err)
				t.Cleanup(func() { harness.Check(t, broker.Close()) })
				addrs = append(addrs, broker.Addr())
			}
			client, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.RequestRetries(0))
			harness.Check(t, err)
			defer client.Close()
			_, err = kadm.NewClient(client).CreateTopic(t.Context(), 1, 3, nil, "orders")
			harness.Check(t, err)
		})
	}
}
