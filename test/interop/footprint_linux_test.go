//go:build integration

package interop

import (
	"context"
	"net"
	"slices"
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
		residentsMB = append(residentsMB, float64(broker.Usage().Resident)/1e6)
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
