//go:build integration && linux

package compare

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// BenchmarkJavaClients has Kafka's own load tools write and read, with their default settings but for batching: so
// with idempotence, a group and fetch sessions. Those tools take most of the CPU, so only the brokers' is compared.
func BenchmarkJavaClients(b *testing.B) {
	bench, results, authority := &bench{b: b}, new(table), securitytest.NewAuthority(b)
	defer results.salvage(b)
	stores := harness.JavaClientTLS(authority, authority.Issue("localhost"))
	var doors []door
	for _, s := range brokerSides() {
		c, tlsAddr := bench.prepare(s, 1), harness.FreeAddr(b)
		c.brokers[0].Settings["listeners"] += ",SSL://" + tlsAddr
		maps.Copy(c.brokers[0].Settings, stores)
		defer c.start().discard()
		// The tools make too few requests, of fetches above all, for a JVM to compile their paths.
		warming := turn{open: c.newTopic, options: load.Defaults()}
		warming.options.Mode, warming.options.Idempotent, warming.options.Duration = load.EndToEnd, true, *roundTime
		warm(s, func() spent { return warming.take().spent })
		doors = append(doors, door{c, "PLAINTEXT", c.brokers[0].Addr(), stores}, door{c, "SSL", tlsAddr, stores})
	}
	for _, d := range doors {
		warm(d.side, func() spent { return d.pass(new(table)) })
	}
	for range *rounds {
		for _, d := range doors {
			d.pass(results)
		}
	}
	results.publish(b, "java clients", *write && *withKafka)
}

// door is one listener of a broker.
type door struct {
	*cluster
	protocol, addr string
	stores         harness.Settings
}

// pass writes a topic and reads it, and returns what the two cost together.
func (d door) pass(results *table) spent {
	const recordBytes, records = 1000, 256 * mib / 1000
	topic := newTopicName()
	d.brokers[0].CreateTopic(topic, 2, 1, nil)
	defer d.deleteTopic(topic)
	settings := harness.Settings{"bootstrap.servers": d.addr, "security.protocol": d.protocol, "batch.size": "65536", "linger.ms": "5"}
	maps.Copy(settings, d.stores)
	file := securitytest.WriteFile(d.b, settings.String())
	warmMemory(d.b, recordBytes*records)
	first := d.target().spent()
	for _, tool := range []struct{ class, args, done string }{
		{"ProducerPerformance", fmt.Sprint("--throughput -1 --record-size ", recordBytes, " --num-records ", records, " --producer.config"), fmt.Sprint(records, " records sent")},
		{"ConsumerPerformance", fmt.Sprint("--bootstrap-server ", d.addr, " --messages ", records, " --consumer.config"), fmt.Sprint(", ", records, ",")},
	} {
		before := d.target().spent()
		command := harness.Release3.FullSpeedTool(d.b, "org.apache.kafka.tools."+tool.class, append(strings.Fields(tool.args), file, "--topic", topic)...)
		if output := command.Must(); !strings.Contains(output, tool.done) {
			d.b.Fatalf("%s did not finish:\n%s", tool.class, output)
		}
		cost := round{spent: d.target().spent().since(before)}
		cost.Bytes = recordBytes * records
		results.addRound(tool.class+", "+d.protocol, goal{figure: cpuPerGiB}, d.side, cost)
	}
	return d.target().spent().since(first)
}
