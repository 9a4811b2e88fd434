package replica

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Options are a Manager's settings and collaborators.
type Options struct {
	settings.Replication
	// Fetchers is how many copy from each leader, until SetFetchers.
	Fetchers int
	BrokerID int32
	// BrokerEpoch returns the epoch of this broker's current registration.
	BrokerEpoch func() int64
	Engine      *engine.Engine
	Scheduler   *sched.Scheduler
	Metadata    *metadata.Cache
	Topics      func(topic string) *settings.Topic
	Store       Session
	Missing     Missing
	// Controller reaches whichever broker is the controller.
	Controller kmsg.Requestor
	// ConnectLeader opens the link on which one fetcher copies from a leader.
	ConnectLeader func(leader peer.Address, clientID string) peer.Link
	// ConnectPeer opens a link to another replica's broker, from which damage is mended.
	ConnectPeer func(broker int32) peer.Link
	// ReportStorage asks the controller to look again at which replicas here are offline.
	ReportStorage func()
	Observer      Observer
	Logger        *slog.Logger
}

// Session is what the manager asks of the metadata store: whether this broker is still heard there.
type Session interface {
	InContact() bool
	OnSession(func(store.SessionEvent)) (cancel func())
}

// Observer is told what the coordinators need to know. Calls come one at a
// time, in the order of the controller's requests, and must not block for long.
type Observer interface {
	// Elected is called for each new epoch that this broker leads.
	Elected(p *Partition, leaderEpoch int32)
	// Resigned is called when it does not lead a partition, whether it did before or not.
	Resigned(id kafka.Partition)
}

// Manager hosts the partitions of one broker. It is safe for concurrent use.
type Manager struct {
	Counters Counters

	opts     Options
	log      *slog.Logger
	peerLog  *ratelog.Logger
	reporter *reporter
	healer   *healer
	rechecks chan recheck
	stop     context.CancelFunc
	stopped  context.Context
	running  sync.WaitGroup
	// stopExpiring cancels the scheduled check for lagging followers.
	stopExpiring func()
	stopWatching func() // the store's sessions

	partitions partitionSet
	contacts   contacts
	throttles  quota.Replication
	retries    retryWatch
	rollCalls  atomic.Uint64
	// lackedRoom is set when a log could not be made for want of space or descriptors, which may pass.
	lackedRoom atomic.Bool
	// reviewDue has the replicas looked over for logs that cannot be written to.
	reviewDue sched.Signal

	// controlMu orders the controller's requests and directory events, and guards the fields below.
	controlMu sync.Mutex
	leaving   bool
	fetchers  *fetchers
	mover     *logMover
	fitness   *fitness
}

// Start returns a manager that hosts nothing until the controller says so.
func Start(opts Options) *Manager {
	m := &Manager{
		opts:     opts,
		log:      opts.Logger,
		peerLog:  ratelog.New(opts.Logger),
		fitness:  newFitness(opts),
		contacts: contacts{fetched: map[int32]time.Time{}},
	}
	m.stopWatching = opts.Store.OnSession(m.onSession)
	m.stopped, m.stop = context.WithCancel(context.Background())
	m.partitions = partitionSet{traffic: &m.Counters.Traffic, byID: map[kafka.Partition]*Partition{}}
	m.fetchers = newFetchers(m)
	m.mover = newLogMover(m.stopped, &m.running, &m.opts)
	m.reviewDue = sched.NewSignal()
	m.running.Go(func() { m.reviewUnwritable(m.stopped) })
	m.reporter = newReporter(m)
	m.running.Go(func() { m.reporter.run(m.stopped) })
	m.healer, m.rechecks = newHealer(m), make(chan recheck, queuedRechecks)
	m.running.Go(func() { m.runRechecks(m.stopped) })
	for _, dir := range opts.Engine.Dirs() {
		m.running.Go(func() { m.followStalls(dir.Path) })
	}
	period := opts.MaxLag / 2
	m.stopExpiring = opts.Scheduler.Schedule(sched.Task{Name: "isr-expiration", Delay: period, Period: period, Run: m.checkReplicas})
	return m
}

func (m *Manager) checkReplicas(ctx context.Context) {
	m.expireFollowers(ctx)
	m.reviewDue.Raise() // for the logs that nobody writes to
	if m.lackedRoom.Swap(false) {
		m.opts.ReportStorage() // the controller sends the roles again, which it would not do unasked
	}
}

// Leave says that the broker is about to stop. From then on it does not copy a
// partition whose in-sync set it has left: if it caught up, the leader would hold
// the high watermark for it.
func (m *Manager) Leave() {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	m.leaving = true
}

// Close stops the fetchers and fails what is still waiting. The logs stay open.
func (m *Manager) Close() {
	m.stop()
	m.stopExpiring()
	m.stopWatching()
	m.healer.close()
	m.controlMu.Lock()
	for _, p := range m.partitions.all() {
		p.standDown(kerr.NotLeaderForPartition)
	}
	m.controlMu.Unlock()
	m.fetchers.pool.Wait()
	m.running.Wait()
}

// Partition returns a hosted partition, or the error that a request for it should get.
func (m *Manager) Partition(id kafka.Partition) (*Partition, error) {
	if p := m.partitions.get(id); p != nil {
		return p, nil
	}
	return nil, m.notHere(id)
}

func (m *Manager) notHere(id kafka.Partition) error {
	if m.opts.Metadata.Partition(id) == nil {
		return kerr.UnknownTopicOrPartition
	}
	return kerr.NotLeaderForPartition
}

// Reconfigure applies a topic's current settings to its partitions.
func (m *Manager) Reconfigure(topic string) {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	settings := m.opts.Topics(topic)
	for _, log := range m.opts.Engine.TopicLogs(topic) {
		log.SetConfig(settings.Log)
		log.StartSync()
		if p := m.partitions.get(log.Partition()); p != nil {
			p.reconfigure(settings)
		}
	}
}
