//go:build integration

package interop

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkEmptyStart times a new broker from exec to a Metadata answer that
// lists it, and reads its resident memory after a second at rest.
func BenchmarkEmptyStart(b *testing.B) {
	harness.MillraceBinary(b)
	var startsMs, residentsMB []float64
	for b.Loop() {
		broker := harness.NewBroker(b, harness.Millrace, nil)
		began := time.Now()
		broker.Launch()
		for !listsABroker(b.Context(), broker.Addr()) {
			if time.Since(began) > harness.Patience {
				b.Fatal("the broker did not start")
			}
			time.Sleep(200 * time.Microsecond)
		}
		startsMs = append(startsMs, float64(time.Since(began))/float64(time.Millisecond))
		time.Sleep(time.Second)
		residentsMB = append(residentsMB, residentMB(b, broker.PID()))
		broker.Stop()
	}
	slices.Sort(startsMs)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(startsMs[len(startsMs)/2], "median-ms")
	b.ReportMetric(slices.Max(startsMs), "slowest-ms")
	b.ReportMetric(slices.Max(residentsMB), "resident-MB")
}

func listsABroker(ctx context.Context, address string) bool {
	client := wire.NewClient(wire.ClientOptions{Timeout: harness.Patience, Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}})
	defer client.Close()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	return err == nil && len(resp.Brokers) > 0
}

func residentMB(tb testing.TB, pid int) float64 {
	tb.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	harness.Check(tb, err)
	_, line, _ := strings.Cut(string(status), "VmRSS:")
	var kib float64
	_, err = fmt.Sscan(line, &kib)
	harness.Check(tb, err)
	return kib * 1024 / 1e6
}
