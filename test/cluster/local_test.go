//go:build integration

package cluster

import (
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestMakeClusterKeepsItsDataAndStopsOnInterrupt(t *testing.T) {
	t.Parallel()
	var addrs, ports []string
	for range 6 {
		addr := harness.FreeAddr(t)
		_, port, _ := strings.Cut(addr, ":")
		addrs, ports = append(addrs, addr), append(ports, port)
	}
	script, err := filepath.Abs("../local-cluster.sh")
	harness.Check(t, err)
	command := []string{
		"env", "BROKER_PORTS=" + strings.Join(ports[:3], " "), "QUORUM_PORTS=" + strings.Join(ports[3:], " "),
		"CLUSTER_DIR=" + t.TempDir(), "MILLRACE_BINARY=" + harness.MillraceBinary(t), script,
	}
	for life := range int64(2) {
		cluster := harness.StartProcess(t, command...)
		t.Cleanup(func() { // the harness would kill the script, and leave its servers behind
			if cluster.Running() {
				cluster.Stop()
			}
		})
		cluster.AwaitLog("Ready on " + strings.Join(addrs[:3], ","))
		client := harness.NewClient(t, addrs[:3], kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1), kgo.RecordDeliveryTimeout(harness.Patience))
		if record, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "demo"}).First(); err != nil || record.Offset != life {
			t.Fatalf("produced at offset %d (%v), want %d", record.Offset, err, life)
		}
		cluster.Signal(syscall.SIGINT)
		if status := cluster.Wait(); status != 0 {
			t.Fatalf("exit status %d", status)
		}
		for _, addr := range addrs {
			free, err := net.Listen("tcp", addr)
			harness.Check(t, err)
			harness.Check(t, free.Close())
		}
	}
}
