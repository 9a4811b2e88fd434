package servertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/node"
)

var errCrashed = errors.New("crashed by the test")

// Broker is a member of a [Cluster]. It keeps its id, address and data from one start to the next.
type Broker struct {
	cluster *Cluster
	id      int
	dir     string
	port    *port
	process atomic.Pointer[process] // nil while it is stopped
}

func (c *Cluster) addBroker(id int, parentDir string) error {
	port, err := reservePort()
	if err != nil {
		return fmt.Errorf("reserve a port: %w", err)
	}
	c.brokers = append(c.brokers, &Broker{cluster: c, id: id, dir: filepath.Join(parentDir, fmt.Sprint(id)), port: port})
	return nil
}

// ID returns the id by which clients know the broker.
func (b *Broker) ID() int { return b.id }

// Addr returns the broker's address for clients, as host:port.
func (b *Broker) Addr() string { return b.port.addr }

// Stop stops the broker cleanly, as SIGTERM does: it first hands its partitions to others.
func (b *Broker) Stop() {
	b.cluster.tb.Helper()
	b.end("stop", (*process).Close)
}

// Crash ends the broker as kill -9 does: its connections break, it hands nothing over, and its files stay as they
// are, for [Broker.Restart] to recover. Unlike with ZooKeeper, the others need no time-out to notice.
func (b *Broker) Crash() {
	b.cluster.tb.Helper()
	b.end("crash", func(p *process) error {
		p.kill()
		return nil
	})
}

func (b *Broker) end(verb string, stop func(*process) error) {
	b.cluster.tb.Helper()
	b.cluster.do(fmt.Sprint(verb, " broker ", b.id), func(ctx context.Context) error {
		p := b.process.Swap(nil)
		if p == nil {
			return errors.New("it is not running")
		}
		if err := stop(p); err != nil {
			return err
		}
		return b.cluster.settle(ctx)
	})
}

// Restart starts the broker again, after a [Broker.Stop] if it is running. It returns once the broker is in sync.
func (b *Broker) Restart() {
	b.cluster.tb.Helper()
	if b.process.Load() != nil {
		b.Stop()
	}
	b.cluster.do(fmt.Sprint("restart broker ", b.id), func(ctx context.Context) error {
		if err := b.start(ctx); err != nil {
			return err
		}
		return b.cluster.settle(ctx)
	})
}

func (b *Broker) sources() config.Sources {
	return config.Sources{OverrideOrigin: "Settings", Overrides: slices.Concat(b.cluster.settings, []string{
		fmt.Sprint("broker.id=", b.id),
		"log.dirs=" + b.dir,
		fmt.Sprintf("listeners=%s://%s,%s://127.0.0.1:0", clientListener, b.Addr(), brokerListener),
	})}
}

func (b *Broker) start(ctx context.Context) (err error) {
	c := b.cluster
	p := &process{output: output{to: c.tb.Output()}}
	p.Broker, err = node.Start(ctx, node.Options{
		Sources: b.sources(), Store: c.tree.Connect(), Disk: &p.disk, Intercept: c.faults.intercept(b),
		Logger: slog.New(slog.NewTextHandler(&p.output, &slog.HandlerOptions{Level: c.logLevel})).With("node", b.id),
	})
	if err != nil {
		return err
	}
	p.Handlers().Admin.ExpectNoMoreBrokers() // one that is down was stopped by the test
	b.process.Store(p)
	return nil
}

// process is a broker from one start to its end.
type process struct {
	*node.Broker
	disk   disk
	output output
}

// kill cuts the broker off from its clients and its disk, and only then has its goroutines end.
func (p *process) kill() {
	p.output.mute()
	p.Disconnect()
	p.disk.freeze()
	_ = p.Abort(errCrashed) // which reports that, and the frozen disk
}

// output is a log that can be silenced.
type output struct {
	to    io.Writer
	muted atomic.Bool
}

func (o *output) mute() { o.muted.Store(true) }

func (o *output) Write(line []byte) (int, error) {
	if o.muted.Load() {
		return len(line), nil
	}
	return o.to.Write(line)
}
