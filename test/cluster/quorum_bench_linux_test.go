//go:build integration

package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkQuorumFormation starts three empty nodes with the default time-outs, and waits until each lists them all.
// It reads their memory after ten seconds at rest.
func BenchmarkQuorumFormation(b *testing.B) {
	harness.MillraceBinary(b)
	var resident, anonymous int
	reportWorst(b, "max-formation-ms", func() time.Duration {
		brokers := harness.NewCluster(b, nil, nil, three...)
		began := time.Now()
		harness.StartAll(brokers...)
		took := time.Since(began)
		time.Sleep(10 * time.Second)
		for _, broker := range brokers {
			usage := broker.Usage()
			resident, anonymous = max(resident, usage.Resident), max(anonymous, usage.Anonymous)
			broker.Kill()
		}
		return took
	})
	b.ReportMetric(float64(resident)/1e6, "max-resident-MB")
	b.ReportMetric(float64(anonymous)/1e6, "max-anonymous-MB")
}

// BenchmarkResumeAfterKill kills each of three voting brokers in turn, under the default time-outs. All lead partitions, and
// some the quorum or the cluster too. It reports the least and the most that a kill kept a record from its acknowledgement.
func BenchmarkResumeAfterKill(b *testing.B) {
	for name, program := range map[string]harness.Program{"Millrace": harness.Millrace, "Kafka4": harness.Kafka4} {
		b.Run(name, func(b *testing.B) {
			r := &rig{tb: b, brokers: harness.NewCluster(b, nil, nil, program, program, program), clients: map[*harness.Broker]*kgo.Client{}}
			for _, broker := range r.brokers {
				if broker.FullSpeed = true; program == harness.Kafka4 {
					harness.KRaft{Release: harness.Release4}.FormatCommand(broker).Must()
				}
			}
			harness.StartAll(r.brokers...)
			l := startLoad(r, 6, retryEOF)
			var waits []time.Duration
			for b.Loop() {
				for _, victim := range r.brokers {
					r.restoreLeaders(l.topic)
					l.awaitProgress()
					l.takeLongestWait()
					victim.Kill()
					r.awaitDropped(victim, l.topic)
					l.awaitProgress()
					waits = append(waits, l.takeLongestWait())
					victim.Start()
					r.awaitInSync(l.topic)
				}
			}
			b.Log(waits)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(slices.Min(waits).Seconds()*1000, "min-wait-ms")
			b.ReportMetric(slices.Max(waits).Seconds()*1000, "max-wait-ms")
		})
	}
}
