package node

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/server/internal/api"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/control"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/feature"
	"github.com/millrace-broker/millrace/server/internal/mark"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/observe/metrics"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/producerid"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Options are a broker's settings and its surroundings.
type Options struct {
	Sources config.Sources
	// Logger is nil for no log.
	Logger *slog.Logger
	// DefaultHTTP opens the HTTP listener at its default address if no setting names one.
	DefaultHTTP bool

	// Disk, if set, holds the log directories in place of the machine's. The embedded store does not use it.
	Disk vfs.FS
	// Store, if set, takes the place of the one that the settings name. The broker closes it.
	Store store.Store
	// Dial, if set, takes the place of the network. It makes every link to a broker, and no listener is bound:
	// requests come in through [Broker.Handlers].
	Dial func(to peer.Address) peer.Link
	// WrapObserver, if set, stands between the replicas and the coordinators, which it is given.
	WrapObserver func(coordinators replica.Observer) replica.Observer
	// Intercept, if set, may give a new connection an interceptor.
	Intercept func(*network.Conn) api.Interceptor
}

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct {
	options  Options
	settings *config.Broker   // the static ones
	live     *settings.Broker // with the dynamic ones laid over them
	registry *registry
	log      *slog.Logger
	logLevel *settings.LogLevel
	state    atomic.Int32
	epoch    atomic.Int64 // of the current registration
	events   metrics.Events
	gate     feature.Gate
	seat     atomic.Pointer[quorum.Seat]       // nil unless the broker is on a quorum
	machine  func() (preflight.Machine, error) // looked up once, if a listener needs it

	// Start sets these, one step at a time.
	id           int32
	clusterID    string
	scheduler    *sched.Scheduler
	engine       *engine.Engine
	ignoresCase  bool // some log directory does
	sockets      *network.Server
	web          *web.Server // nil without an HTTP listener
	store        store.Store
	cappedStore  store.Store // the same, for writes on behalf of clients
	storeDir     string      // the log directory that holds the embedded store
	mark         *mark.Keeper
	topics       *settings.Topics
	ofGroups     *settings.Groups
	cluster      *metadata.Cache
	peers        *peer.Network
	toController peer.Link
	producerIDs  *producerid.Source
	groups       *group.Coordinator
	shares       *share.Coordinator
	shareStates  *share.Client
	delivery     *delivery.Service
	lag          *lag.Monitor
	transactions *txn.Coordinator
	replicas     *replica.Manager
	control      *control.Receiver
	membership   *membership
	controller   *controller.Controller
	listeners    *security.Listeners
	users        *account.Users
	tokens       *account.Tokens
	logins       *account.Logins
	acls         *acl.Authorizer // nil without an authorizer
	quotas       *quota.Clients
	handlers     *api.Server
	// wired is closed once every part above exists.
	wired chan struct{}
	undo  []func() error

	// stopping ends, with the fault as its cause if there is one, when the broker is to stop.
	stopping   context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
	done       chan struct{}
	err        error // set before done is closed
}

var errClosed = errors.New("the broker was closed")

// Start runs a broker, and returns once it serves. ctx bounds only the start.
// If that fails, whatever was started is stopped again.
func Start(ctx context.Context, options Options) (*Broker, error) {
	static, err := options.load()
	if err != nil {
		return nil, err
	}
	return startLoaded(ctx, options, static)
}

func startLoaded(ctx context.Context, options Options, static *config.Broker) (*Broker, error) {
	began := time.Now()
	if options.Disk == nil {
		options.Disk = vfs.OS{}
	}
	b := &Broker{options: options, log: options.Logger, wired: make(chan struct{}), done: make(chan struct{})}
	b.log, b.logLevel = settings.NewLogLevel(b.log)
	b.settings = static
	b.live = settings.NewBroker(static, b.log)
	b.registry = &registry{settings: b.live, log: b.log}
	b.stopping, b.stop = context.WithCancelCause(context.Background())
	b.machine = sync.OnceValues(b.lookUpMachine)
	b.enter(Starting)
	if err := b.startUp(ctx); err != nil {
		b.stop(err)
		return nil, errors.Join(err, b.unwind())
	}
	b.enter(RunningAsBroker)
	b.log.Info("broker started", "id", b.id, "cluster", b.clusterID, "address", b.Addr(), "took", time.Since(began).Round(time.Millisecond))
	go b.runUntilStopped()
	return b, nil
}

// Addr returns the address to which the first listener is bound, as host:port.
func (b *Broker) Addr() string {
	return b.sockets.Addr(b.settings.Listeners()[0].Name).String()
}

// Handlers returns what answers the broker's requests, with the parts that it calls.
func (b *Broker) Handlers() *api.Server { return b.handlers }

// Epoch returns the epoch of the broker's current registration.
func (b *Broker) Epoch() int64 { return b.epoch.Load() }

// State returns where the broker stands in its life.
func (b *Broker) State() State { return State(b.state.Load()) }

// Done is closed when the broker has stopped, after Close or a fault.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Err returns the fault that stopped the broker, or that kept it from stopping
// cleanly. It is nil while the broker runs.
func (b *Broker) Err() error {
	select {
	case <-b.done:
		return b.err
	default:
		return nil
	}
}

// Close hands the broker's partitions to others, stops it, syncs its logs and
// returns Err. It is safe to repeat.
func (b *Broker) Close() error {
	b.stop(errClosed)
	<-b.done
	return b.err
}

func (b *Broker) runUntilStopped() {
	defer close(b.done)
	<-b.stopping.Done()
	if cause := context.Cause(b.stopping); !errors.Is(cause, errClosed) {
		b.log.Error("stopping after a fault", "error", cause)
		b.err = cause
	} else if config.ControlledShutdownEnable.Of(b.settings) {
		b.enter(PendingControlledShutdown)
		if b.settings.Embedded() { // with no successor to wait for, and a controller that may be waiting for the disk
			_ = b.stopUnlessStalled(func() error { b.handOver(); return nil })
		} else {
			b.handOver()
		}
	}
	b.err = errors.Join(b.err, b.unwind())
	b.log.Info("broker stopped", "id", b.id)
}

// unwind stops what was started, last first.
func (b *Broker) unwind() (err error) {
	b.enter(BrokerShuttingDown)
	for _, undo := range slices.Backward(b.undo) {
		err = errors.Join(err, b.stopUnlessStalled(undo))
	}
	err = errors.Join(err, b.closeStorage())
	b.enter(NotRunning)
	return err
}

// onStop has unwind call a function that cannot fail.
func (b *Broker) onStop(stop func()) {
	b.undo = append(b.undo, func() error { stop(); return nil })
}

// every runs a task once a period, until the broker stops.
func (b *Broker) every(period time.Duration, name string, run func(context.Context)) {
	b.onStop(b.scheduler.Schedule(sched.Task{Name: name, Delay: period, Period: period, Run: run}))
}

func (b *Broker) enter(state State) {
	b.state.Store(int32(state))
	b.log.Debug("broker state", "state", state)
}

func (b *Broker) config() *config.Broker { return b.live.Current() }
