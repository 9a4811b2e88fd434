//go:build integration && linux

package compare

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// durableWorkloads are for one broker. Their goals hold while Millrace syncs and Kafka does not.
func durableWorkloads() []workload {
	return []workload{
		oneRecord.with(goal{cpuPerRequest, 2}, goal{requestRate, 1.3}),
		manyPartitions.with(goal{cpuPerGiB, 2.5}, goal{throughput, 1.5}),
		mediumBatches.with(goal{cpuPerGiB, 3}, goal{throughput, 1.5}),
		sustained().with(goal{cpuPerGiB, 3}, goal{machinePerGiB, 0}, goal{throughput, 1.3}),
		paced.with(goal{deliveryP50, 1}, goal{deliveryP99, 2}),
		transactions.with(goal{cpuPerTransaction, 3}, goal{transactionRate, 0}),
		stockClients.with(goal{cpuPerRecord, 3}),
		offsetCommits.with(goal{cpuPerRequest, 2}, goal{requestRate, 1}),
	}
}

var durableReplicated = replicated.with(goal{cpuPerGiB, 2}, goal{throughput, 1})

// durableLives are for Millrace alone, as Kafka cannot register again until its session has expired.
var durableLives = []life{
	restartUnderLoad("256 KiB batches", largeBatches),
	restartUnderLoad("100 partitions of 1 KiB", manyPartitions),
}

// restartUnderLoad kills a broker in mid-load, and starts it again as soon as the process is gone.
func restartUnderLoad(name string, w workload) life {
	goals := []goal{{figure: figure{name: "time, ms", under: 200}}}
	return life{"Restart at once after `kill -9` under load, " + name, goals, func(c *cluster) []float64 {
		o := w.options()
		o.Duration, o.Bytes = harness.Patience, 0
		run := c.start().target().prepare(o)
		defer run.Close()
		var acknowledged load.Result
		ended := make(chan error, 1)
		go func() {
			var err error
			acknowledged, err = run.Measure(c.b.Context(), nil)
			ended <- err
		}()
		select {
		case err := <-ended:
			c.b.Fatalf("the load ended before the broker: %v", err)
		case <-time.After(2 * *roundTime):
		}
		c.brokers[0].Kill()
		if <-ended == nil {
			c.b.Fatal("the load did not notice the broker's death")
		}
		records, _ := o.Batch()
		inFlight := int64(o.InFlight*o.Partitions) * int64(records.Count())
		return []float64{c.restart(o, acknowledged.Records, inFlight)}
	}}
}

// slowed returns what precedes a command to add the delay to its syncs.
func (bench *bench) slowed() []string {
	return []string{bench.tool("slowsync"), "-delay", syncDelay.String()}
}

// describeDelay measures what the delay does to a sync, and to a call that is none.
func (bench *bench) describeDelay() string {
	probe := func(wrapper ...string) (syncedWrite, write time.Duration) {
		command := slices.Concat(wrapper, []string{bench.tool("slowsync"), "-probe", bench.b.TempDir()})
		var fdatasync time.Duration
		_, err := fmt.Sscan(harness.NewCommand(bench.b, command...).Must(), &syncedWrite, &fdatasync, &write)
		harness.Check(bench.b, err)
		return syncedWrite.Round(time.Microsecond), write
	}
	plainSync, plainWrite := probe()
	slowSync, slowWrite := probe(bench.slowed()...)
	return fmt.Sprintf("**The same with %v added to each sync**, and Kafka's figures repeated. A synced write of 4 KiB then took %v\n"+
		"in place of %v, and one that is not synced %v in place of %v.", *syncDelay, slowSync, plainSync, slowWrite, plainWrite)
}
