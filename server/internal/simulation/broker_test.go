package simulation

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/server/internal/api"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/producerid"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/topicconfig"
)

const logDir = "/data"

// The periods are odd, so that the tasks of one broker never fall due together.
const (
	checkpointInterval     = 1700*time.Millisecond + 7
	cleanerBackoff         = 600*time.Millisecond + 11
	producerExpiryInterval = 1300*time.Millisecond + 13
)

var settings = sync.OnceValue(func() *config.Broker {
	loaded, _, err := config.Load(config.Sources{Overrides: []string{
		"replica.lag.time.max.ms=2502", "replica.fetch.wait.max.ms=997", "replica.fetch.max.bytes=200",
		"auto.leader.rebalance.enable=false", "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1",
	}})
	if err != nil {
		panic(err)
	}
	return loaded
})

// node is a machine: what outlasts a broker's process.
type node struct {
	*world
	id      int32
	disk    *vfs.Mem
	process *process // nil while it is down
	session *session // which may outlast the process
}

// process is one life of a broker, wired as package server wires it.
type process struct {
	*node
	ctx         context.Context
	cancel      context.CancelFunc
	running     sync.WaitGroup
	pausedUntil time.Time
	leaving     bool
	firstEpoch  int64

	epoch      atomic.Int64
	scheduler  *engine.Scheduler
	logs       *engine.Engine
	cluster    *metadata.Cache
	replicas   *replica.Manager
	controller *controller.Controller
	handlers   *api.Server
	fetches    *fetch.Service

	groups       *group.Coordinator
	transactions *txn.Coordinator
}

func (n *node) start() {
	n.endSession()
	p := &process{node: n, cluster: metadata.NewCache()}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	n.session = newSession(p)
	log := slog.New(slog.DiscardHandler)
	if *showEvents {
		log = slog.New(slog.NewTextHandler(n.t.Output(), nil)).With("broker", n.id)
	}
	topics, err := topicconfig.Load(p.ctx, settings, n.session, log)
	n.must(err)
	p.scheduler = engine.NewScheduler(2, log)
	options := engine.Options{
		Dirs: []string{logDir}, Scheduler: p.scheduler, Logger: log, Replicated: true,
		Config:                          func(topic string) engine.Config { return topics.Get(topic).Log },
		HighWatermarkCheckpointInterval: checkpointInterval,
		Cleaner:                         engine.CleanerOptions{Backoff: cleanerBackoff},
		ProducerExpiration:              n.producerExpiration,
		ProducerExpirationCheckInterval: producerExpiryInterval,
	}
	vfs.Choose(&options, n.disk)
	p.logs, err = engine.Open(p.ctx, options)
	n.must(err)
	missing, err := replica.FindMissing(p.ctx, n.session, p.logs, n.id)
	n.must(err)
	producerIDs := producerid.New(producerid.Options{
		BrokerID: n.id, BrokerEpoch: p.epoch.Load, Protocol: settings().InterBrokerProtocol(),
		Controller: p.linkToController(), Store: n.session,
	})
	p.groups = group.Start(group.Options{
		Config: settings, Scheduler: p.scheduler, Metadata: p.cluster, Store: n.session, Logger: log,
	})
	p.transactions = txn.Start(txn.Options{
		Config: settings, Scheduler: p.scheduler, Metadata: p.cluster, Store: n.session, Logger: log,
		ProducerIDs: producerIDs, Connect: func(id int32) peer.Link { return p.linkTo(id) },
	})
	p.replicas = replica.Start(replica.Options{
		BrokerID: n.id, BrokerEpoch: p.epoch.Load, Config: settings, Logger: log,
		Engine: p.logs, Scheduler: p.scheduler, Metadata: p.cluster, Topics: topics, Store: n.session, Missing: missing,
		Controller: p.linkToController(), ConnectLeader: func(to peer.Address, _ string) peer.Link { return p.linkTo(to.ID) },
		ReportStorage: p.reportStorage, Observer: p,
	})
	p.register()
	p.controller = controller.Start(controller.Options{
		BrokerID: n.id, Store: n.session, Config: settings, Scheduler: p.scheduler, Logger: log,
		Connect: func(to znode.Broker) controller.Link { return p.linkTo(to.ID) },
	})
	p.handlers = api.New(api.Broker{
		ID: n.id, Epoch: p.epoch.Load, Config: settings, Logger: log,
		Store: n.session, Engine: p.logs, Metadata: p.cluster, Replicas: p.replicas, Controller: p.controller,
		Groups: p.groups, Transactions: p.transactions, ProducerIDs: producerIDs,
	})
	p.fetches = &fetch.Service{Config: settings, Replicas: p.replicas, Metadata: p.cluster}
	n.process = p
}

func (p *process) register() {
	endpoint := znode.Endpoint{Listener: "PLAINTEXT", Host: fmt.Sprint("broker", p.id), Port: 9092, Protocol: "PLAINTEXT"}
	epoch, err := znode.RegisterBroker(p.ctx, p.session, znode.Broker{ID: p.id, Endpoints: []znode.Endpoint{endpoint}, FirstEpoch: p.firstEpoch}, 0)
	p.must(err)
	p.epoch.Store(epoch)
	p.firstEpoch = cmp.Or(p.firstEpoch, epoch)
	p.session.registeredAt = time.Now()
}

// exit stops the process cleanly, and leaves its session open.
func (p *process) exit() {
	p.controller.Close() // first, as cancelling renews an expired session
	p.cancel()
	p.replicas.Close()
	p.transactions.Close()
	p.groups.Close()
	p.running.Wait()
	p.must(p.logs.Close())
	p.scheduler.Close()
	p.process = nil
}

func (p *process) paused() bool { return p.ctx.Err() == nil && time.Now().Before(p.pausedUntil) }

// later is an event in the process, unless that has ended by then.
func (p *process) later(delay time.Duration, name string, do func()) {
	p.after(delay, p, fmt.Sprint(p.id, " ", name), func() {
		if p.ctx.Err() == nil {
			do()
		}
	})
}

func (p *process) linkTo(id int32) *link { return &link{from: p, to: func() int32 { return id }} }

func (p *process) linkToController() *link { return &link{from: p, to: p.cluster.Controller} }

func (p *process) reportStorage() {
	p.post(fmt.Sprint(p.id, " storage"), func() {
		p.later(p.latency(), "reports its storage", func() {
			if znode.ReportLogDirFailure(p.ctx, p.session, p.id) != nil {
				p.later(time.Second, "will report again", p.reportStorage)
			}
		})
	})
}

// coordinator runs on the partitions of an internal topic that its broker leads.
type coordinator interface {
	Elected(partition *replica.Partition, epoch int32)
	Resigned(index int32)
}

func (p *process) coordinatorOf(topic string) (c coordinator, found bool) {
	c, found = map[string]coordinator{metadata.OffsetsTopic: p.groups, metadata.TransactionsTopic: p.transactions}[topic]
	return c, found
}

// Elected has a coordinator end its last epoch in one step, and begin the new one in the next.
// At once, each would race with the requests that the change before it has woken.
func (p *process) Elected(partition *replica.Partition, epoch int32) {
	id := partition.ID()
	if c, found := p.coordinatorOf(id.Topic); found {
		p.post(fmt.Sprint(p.id, " resigns"), func() {
			c.Resigned(id.Index)
			p.after(1, nil, "", func() { c.Elected(partition, epoch) })
		})
	} else if log, err := partition.Log(epoch); err == nil {
		p.post(fmt.Sprint(p.id, " leads"), func() {
			if p.topic != nil {
				p.topic.elected(p, log, epoch)
			}
		})
	}
}

func (p *process) Resigned(id engine.Partition) {
	if c, found := p.coordinatorOf(id.Topic); found {
		p.post(fmt.Sprint(p.id, " resigns"), func() { c.Resigned(id.Index) })
	}
}

func (p *process) Deleted(partitions []metadata.Removed) { p.groups.Deleted(partitions) }
