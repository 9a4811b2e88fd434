//go:build integration && linux

package compare

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// life is a workload that starts and stops a broker of its own, and reports one value for each goal.
type life struct {
	name  string
	goals []goal
	live  func(*cluster) []float64
}

func named(name string, times float64) goal { return goal{figure{name: name}, times} }

var lives = []life{
	{"Empty start", []goal{named("time, ms", 100), named("resident MB", 15)}, (*cluster).startEmpty},
	{"Restart after `kill -9`, 2 GiB to check", []goal{named("time, ms", 10)}, (*cluster).restartAfterKill},
	{"4,000 partitions", []goal{named("create, ms", 5), named("stop, ms", 5), named("restart, ms", 20), named("resident MB", 6)}, (*cluster).holdManyPartitions},
}

func (bench *bench) compareLives(results tables, brokers []contestant, lives []life) {
	for _, l := range lives {
		for run := 0; run < *coldRuns && chosen(l.name); run++ {
			fmt.Println(time.Now().Format(time.TimeOnly), l.name)
			for _, who := range brokers {
				c := bench.enter(who, 1)
				for i, value := range l.live(c) {
					for _, table := range results.of(who) {
						table.add(l.name, l.goals[i], who.side, value)
					}
				}
				c.discard()
			}
		}
	}
}

func milliseconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds() * 1000
}

// poll is [harness.Eventually] with pauses that add a hundredth at most to the time taken.
func (c *cluster) poll(attempt func() error) {
	for began := time.Now(); ; time.Sleep(200*time.Microsecond + time.Since(began)/100) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Since(began) > harness.Patience || !c.brokers[0].Running() {
			c.b.Fatalf("%v: %v", c.side, err)
		}
	}
}

func (c *cluster) residentMB() float64 {
	time.Sleep(time.Second)
	return float64(c.brokers[0].Usage().Resident) / 1e6
}

func (c *cluster) startEmpty() []float64 {
	start := milliseconds(func() {
		c.brokers[0].Launch()
		c.poll(func() error {
			listed, err := c.brokers[0].ListedBrokers()
			if err == nil && len(listed) == 0 {
				err = errors.New("no broker is listed")
			}
			return err
		})
	})
	return []float64{start, c.residentMB()}
}

// awaitServed waits until each partition of a load's topic has a leader that answers.
func (c *cluster) awaitServed(o load.Options) {
	o.Brokers, o.Connections = harness.Addrs(c.brokers), 1
	c.poll(func() error {
		run, err := load.Prepare(c.b.Context(), o)
		if err == nil {
			run.Close()
		}
		return err
	})
}

// restart also requires that nothing is missing, as dropping data would be the quickest way to start.
// Records that were in flight may be there or not.
func (c *cluster) restart(o load.Options, acknowledged, inFlight int64) (ms float64) {
	o.Mode = load.Fetch // which does not create a topic that is missing
	ms = milliseconds(func() {
		c.brokers[0].Launch()
		c.awaitServed(o)
	})
	client := c.brokers[0].Client()
	defer client.Close()
	c.poll(func() error {
		ends, err := kadm.NewClient(client).ListEndOffsets(c.b.Context(), o.Topic)
		missing := acknowledged
		ends.Each(func(end kadm.ListedOffset) { missing -= end.Offset })
		if err == nil && (missing > 0 || missing < -inFlight) {
			err = fmt.Errorf("%d records are missing after the restart", missing)
		}
		return err
	})
	return ms
}

func (c *cluster) restartAfterKill() []float64 {
	o := load.Defaults()
	o.Partitions, o.BatchBytes, o.Duration, o.Bytes = 8, 64*kib, 0, 2*gib
	written := c.start().target().measure(o, 0)
	c.brokers[0].Kill()
	// Kafka cannot register again any sooner. All sides wait, so that none starts on a disk still busy with the load.
	time.Sleep(sessionTimeout + time.Second)
	return []float64{c.restart(o, written.Records, 0)}
}

func (c *cluster) holdManyPartitions() []float64 {
	o := load.Defaults()
	o.Partitions, o.Connections, o.BatchBytes, o.Duration, o.Bytes = 4000, 40, kib, 0, 1
	c.start()
	create := milliseconds(func() { c.awaitServed(o) })
	written := c.target().measure(o, 0)
	stop := milliseconds(c.brokers[0].Stop)
	return []float64{create, stop, c.restart(o, written.Records, 0), c.residentMB()}
}
