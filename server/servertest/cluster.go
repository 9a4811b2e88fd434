package servertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/server/internal/api"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// patience bounds the wait for what should take milliseconds.
const patience = time.Minute

var errNoController = errors.New("no running broker is the controller")

// Cluster is one or more brokers, with the ids 1 to n.
type Cluster struct {
	tb       testing.TB
	tree     *embedded.Tree // stands in for ZooKeeper
	settings []string
	logLevel slog.Level
	brokers  []*Broker
	faults   faults
}

// Start runs a cluster, of one broker unless an option says otherwise, until the test ends.
func Start(tb testing.TB, options ...Option) *Cluster {
	tb.Helper()
	p := plan{brokers: 1, logLevel: slog.LevelWarn}
	for _, option := range options {
		option(&p)
	}
	c := &Cluster{tb: tb, tree: embedded.InMemory(), logLevel: p.logLevel}
	c.do("start", func(ctx context.Context) error { return c.start(ctx, &p) })
	return c
}

func (c *Cluster) start(ctx context.Context, p *plan) (err error) {
	if p.brokers < 1 {
		return fmt.Errorf("a cluster needs at least one broker, not %d", p.brokers)
	}
	if c.settings, err = p.sharedSettings(); err != nil {
		return err
	}
	if err := p.storeAccess(ctx, c.tree.Connect()); err != nil {
		return err
	}
	// The test's own directory is named after the test, and log.dirs would split at a comma in that.
	dir, err := os.MkdirTemp("", "servertest")
	if err != nil {
		return err
	}
	c.tb.Cleanup(func() { c.close(dir) })
	if strings.Contains(dir, ",") {
		return fmt.Errorf("log.dirs cannot name %s; set TMPDIR to a path without a comma", dir)
	}
	for id := 1; id <= p.brokers; id++ {
		if err := c.addBroker(id, dir); err != nil {
			return err
		}
	}
	if err := checkSettings(c.brokers[0].sources()); err != nil {
		return err
	}
	for _, b := range c.brokers {
		if err := b.start(ctx); err != nil {
			return err
		}
	}
	if err := c.settle(ctx); err != nil {
		return err
	}
	return c.createTopics(ctx, append(p.internalTopics(), p.topics...))
}

// close kills the brokers, as nobody will read what a clean stop writes.
func (c *Cluster) close(dir string) {
	running := c.running()
	for _, p := range running {
		p.output.mute() // lest each report the end of the others
	}
	for _, p := range running {
		if err := p.Err(); err != nil {
			c.tb.Errorf("servertest: broker %d stopped by itself: %v", p.Handlers().ID, err)
		}
		p.kill()
	}
	for _, b := range c.brokers {
		b.port.release()
	}
	_ = c.tree.Close() // it has no file that could fail
	if err := os.RemoveAll(dir); err != nil {
		c.tb.Errorf("servertest: %v", err)
	}
}

// Addrs returns the seeds for a client, as host:port: those of the running brokers, as a client may give up on
// one that is down. If none runs it returns all, as a client without seeds would go to a default address.
func (c *Cluster) Addrs() (addrs []string) {
	allDown := len(c.running()) == 0
	for _, b := range c.brokers {
		if allDown || c.runs(int32(b.id)) {
			addrs = append(addrs, b.Addr())
		}
	}
	return addrs
}

// Broker returns the broker with an id, whether it runs or not.
func (c *Cluster) Broker(id int) *Broker {
	c.tb.Helper()
	if id < 1 || id > len(c.brokers) {
		c.tb.Fatalf("servertest: there is no broker %d; the ids are 1 to %d", id, len(c.brokers))
	}
	return c.brokers[id-1]
}

// do runs one call of the API, and fails the test if that fails. The test's context would not do for calls in a Cleanup.
func (c *Cluster) do(what string, call func(context.Context) error) {
	c.tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := call(ctx); err != nil {
		c.tb.Fatalf("servertest: %s: %v", what, err)
	}
}

func (c *Cluster) running() (processes []*process) {
	for _, b := range c.brokers {
		if p := b.process.Load(); p != nil {
			processes = append(processes, p)
		}
	}
	return processes
}

func (c *Cluster) runs(id int32) bool {
	return id >= 1 && int(id) <= len(c.brokers) && c.brokers[id-1].process.Load() != nil
}

func (c *Cluster) controller() (*api.Server, error) {
	for _, p := range c.running() {
		if p.Handlers().Controller.Active() {
			return p.Handlers(), nil
		}
	}
	return nil, errNoController
}

// await returns once the metadata of every running broker passes a check, or else with what the check last said.
func (c *Cluster) await(ctx context.Context, check func(*metadata.Cache) error) (err error) {
	for _, p := range c.running() {
		view := p.Handlers().Metadata
		passes := func() bool {
			err = check(view)
			return err == nil
		}
		if view.Await(ctx, passes) != nil {
			return fmt.Errorf("after %v, broker %d still finds that %w", patience, p.Handlers().ID, err)
		}
	}
	return nil
}

// settle waits until the cluster has done all that follows from which brokers run.
func (c *Cluster) settle(ctx context.Context) error {
	return c.await(ctx, func(view *metadata.Cache) error {
		for _, b := range c.brokers {
			if id := int32(b.id); c.runs(id) != (view.Broker(id) != nil) {
				return fmt.Errorf("the start or stop of broker %d is not announced", id)
			}
		}
		if !c.runs(view.Controller()) {
			return errNoController
		}
		for _, t := range view.Topics() {
			for _, p := range t.Partitions {
				if !c.settled(p) {
					return fmt.Errorf("%s-%d has the leader %d, with %v of %v in sync", t.Name, p.Index, p.Leader, p.ISR, p.Replicas)
				}
			}
		}
		return nil
	})
}

// settled reports whether just the running replicas are in sync, or else the partition waits for a stopped one.
func (c *Cluster) settled(p *metadata.Partition) bool {
	if p.Leader < 0 {
		return slices.ContainsFunc(p.Replicas, func(id int32) bool { return !c.runs(id) })
	}
	return !slices.ContainsFunc(p.Replicas, func(id int32) bool { return c.runs(id) != slices.Contains(p.ISR, id) })
}
