//go:build integration && linux

package compare

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkJavaClients has Kafka's own load tools write and read, with their default settings but for batching: so
// with idempotence, a group and fetch sessions. Those tools take most of the CPU, so only the brokers' is compared.
func BenchmarkJavaClients(b *testing.B) {
	const recordBytes, records = 1000, 256 * mib / 1000
	bench, results, authority := &bench{b: b}, new(table), securitytest.NewAuthority(b)
	stores := harness.JavaClientTLS(authority, authority.Issue("localhost"))
	type door struct {
		*cluster
		protocol, addr string
	}
	var doors []door
	for _, s := range brokerSides() {
		c, tlsAddr := bench.prepare(s, 1), harness.FreeAddr(b)
		c.brokers[0].Settings["listeners"] += ",SSL://" + tlsAddr
		maps.Copy(c.brokers[0].Settings, stores)
		defer c.start().discard()
		doors = append(doors, door{c, "PLAINTEXT", c.brokers[0].Addr()}, door{c, "SSL", tlsAddr})
	}
	for n := range *warmUps + *rounds {
		for _, d := range doors {
			topic := fmt.Sprint(d.protocol, n)
			d.brokers[0].CreateTopic(topic, 2, 1, nil)
			settings := harness.Settings{"bootstrap.servers": d.addr, "security.protocol": d.protocol, "batch.size": "65536", "linger.ms": "5"}
			maps.Copy(settings, stores)
			file := securitytest.WriteFile(b, settings.String())
			warmMemory(b, recordBytes*records)
			for _, tool := range []struct{ class, args, done string }{
				{"ProducerPerformance", fmt.Sprint("--throughput -1 --record-size ", recordBytes, " --num-records ", records, " --producer.config"), fmt.Sprint(records, " records sent")},
				{"ConsumerPerformance", fmt.Sprint("--bootstrap-server ", d.addr, " --messages ", records, " --consumer.config"), fmt.Sprint(", ", records, ",")},
			} {
				before := d.brokers[0].CPU()
				command := harness.Release3.FullSpeedTool(b, "org.apache.kafka.tools."+tool.class, append(strings.Fields(tool.args), file, "--topic", topic)...)
				if output := command.Must(); !strings.Contains(output, tool.done) {
					b.Fatalf("%s did not finish:\n%s", tool.class, output)
				}
				if n >= *warmUps {
					spent := (d.brokers[0].CPU() - before).Seconds()
					results.add(tool.class+", "+d.protocol, named(cpuPerGiB.name, 0), d.side, spent/(float64(recordBytes*records)/gib))
				}
			}
			d.deleteTopic(topic)
		}
	}
	results.publish(b, "java clients")
}
