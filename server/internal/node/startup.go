package node

import (
	"context"
	"time"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/api"
	"github.com/millrace-broker/millrace/server/internal/auth/login"
	"github.com/millrace-broker/millrace/server/internal/control"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/producerid"
	"github.com/millrace-broker/millrace/server/internal/reconcile"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

const (
	// ownPartitionsWait bounds how long a lone broker holds clients back for its own controller.
	ownPartitionsWait = 30 * time.Second
	// newcomerGrace is the most that clients which have just connected can delay a stop.
	newcomerGrace = 250 * time.Millisecond
)

// startUp starts the parts in order. Each step registers how it is undone, so
// this order, reversed, is also the order of stopping: no more requests, then
// the controller, the replicas and the coordinators, then the store's session,
// which lets another controller be elected at once, and last the logs.
func (b *Broker) startUp(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.stopping, cancel)()
	for _, step := range []func(context.Context) error{
		b.lockDirectories,
		b.bindListeners, // early, so that a port in use is not found only after a long recovery
		b.listenHTTP,
		b.takeSeat,
		b.openStore,
		b.establishIdentity,
		b.checkMark,
		b.loadSettings,
		b.secureListeners,
		b.keepLoginFiles,
		b.secureHTTP,
		b.loadLogs,
		b.startReplicas,
		b.catchUpWithLogs,
		b.startAccounts,
		b.startPolicy,
		b.followStore,
		b.join,
		b.openGate,
		b.keepMark,
		b.serve,
	} {
		err := step(ctx)
		if fault := context.Cause(b.stopping); fault != nil {
			return fault
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) loadLogs(ctx context.Context) (err error) {
	if b.topics, err = settings.LoadTopics(ctx, b.config, b.store, b.log); err != nil {
		return err
	}
	return b.engine.Load(ctx)
}

func (b *Broker) startReplicas(ctx context.Context) error {
	missing, err := reconcile.FindMissing(ctx, b.store, b.engine, b.id)
	if err != nil {
		return err
	}
	b.membership = newMembership(b, len(missing) > 0)
	b.cluster = metadata.NewCache()
	b.peers = b.newPeers()
	b.toController = b.peers.Controller(b.controlListener())
	b.onStop(b.toController.Close)
	b.producerIDs = producerid.New(producerid.Options{
		BrokerID: b.id, BrokerEpoch: b.epoch.Load, Protocol: b.settings.InterBrokerProtocol(), Controller: b.toController, Store: b.store,
		Logger: b.log,
	})
	b.startCoordinators()
	var observer replica.Observer = coordinators{
		metadata.OffsetsTopic: b.groups, metadata.TransactionsTopic: b.transactions, metadata.ShareStateTopic: b.shares,
	}
	if wrap := b.options.WrapObserver; wrap != nil {
		observer = wrap(observer)
	}
	b.replicas = replica.Start(replica.Options{
		BrokerID: b.id, BrokerEpoch: b.epoch.Load, Logger: b.log,
		Replication: settings.ReplicationOf(b.settings), Fetchers: config.NumReplicaFetchers.Of(b.config()),
		Engine: b.engine, Scheduler: b.scheduler, Metadata: b.cluster, Topics: b.topics.Get,
		Store: b.store, Missing: missing,
		Controller: b.toController, ConnectLeader: b.peers.Leader, ConnectPeer: b.peers.Broker,
		ReportStorage: b.reportStorage, Observer: observer,
	})
	b.onStop(b.replicas.Close)
	b.startDelivery()
	b.control = control.New(control.Options{
		BrokerEpoch: b.epoch.Load, Engine: b.engine, Metadata: b.cluster, Topics: b.topics, Store: b.store,
		Replicas: b.replicas, Deleted: b.groups.Deleted, Logger: b.log,
		Greeted: func(controllerEpoch int32) { b.background.Go(func() { b.membership.greeted(controllerEpoch) }) },
	})
	b.onStop(b.control.Close)
	return nil
}

// catchUpWithLogs mends a store that is older than the logs, before anyone acts on it.
func (b *Broker) catchUpWithLogs(ctx context.Context) error {
	if err := reconcile.CompareImported(ctx, b.store, b.engine.Logs(), b.id, b.log); err != nil {
		return err
	}
	if err := reconcile.RaiseEpochs(ctx, b.store, b.engine.Logs(), b.log); err != nil {
		return err
	}
	rest, err := b.producerIDs.SkipUsed(ctx, b.engine)
	if err != nil {
		return err
	}
	b.background.Go(func() { rest(b.stopping) })
	return nil
}

// join registers the broker and stands for controller.
func (b *Broker) join(ctx context.Context) error {
	b.onStop(b.store.OnSession(b.membership.onSession))
	return b.membership.join(ctx, func() {
		b.controller = controller.Start(b.controllerOptions())
		b.onStop(b.controller.Close)
	})
}

func (b *Broker) controllerOptions() controller.Options {
	settings := controller.Settings{
		Listener:         b.settings.InterBrokerListener(),
		Protocol:         b.settings.InterBrokerProtocol(),
		DeleteTopics:     config.DeleteTopicEnable.Of(b.settings),
		RequestTimeout:   config.ControllerSocketTimeout.Of(b.settings),
		ElectionWait:     config.ElectionWait.Of(b.settings),
		ImbalancePercent: config.LeaderImbalancePerBrokerPercentage.Of(b.settings),
	}
	if config.AutoLeaderRebalanceEnable.Of(b.settings) {
		settings.RebalanceInterval = config.LeaderImbalanceCheckInterval.Of(b.settings)
	}
	return controller.Options{
		Settings: settings, BrokerID: b.id, Store: b.store, Connect: b.linkToBroker, Scheduler: b.scheduler, Logger: b.log,
		UncleanAllowed:    func(overrides map[string]string) bool { return b.config().AllowsUncleanElection(overrides) },
		OnUncleanElection: func() { b.events.UncleanElections.Add(1) },
	}
}

func (b *Broker) serve(ctx context.Context) error {
	b.handlers = b.newHandlers()
	close(b.wired)
	if b.settings.Embedded() {
		if err := b.awaitOwnPartitions(ctx); err != nil {
			return err
		}
		if err := b.sockets.Listen(); err != nil { // a broker in a cluster has listened since it registered
			return err
		}
	}
	b.sockets.Serve(b.handlers.Open)
	b.onStop(b.sockets.Close)
	if !b.settings.Embedded() { // where clients have another broker to go to
		b.onStop(func() { b.sockets.StopAccepting(newcomerGrace) })
	}
	b.every(network.SweepInterval, "connection-sweep", b.sockets.Sweep)
	return nil
}

func (b *Broker) newHandlers() *api.Server {
	s := b.settings
	return api.New(api.Broker{
		Settings: api.Settings{
			OwnListener: s.InterBrokerListener(),
			MaxEntries:  config.MaxRequestPartitions.Of(s), MaxHandlingBytes: config.MaxRequestHandlingBytes.Of(s),
			MaxRequestBytes: config.SocketRequestMaxBytes.Of(s),
			MarkerTimeout:   config.RequestTimeout.Of(s), OffsetsTimeout: config.OffsetsCommitTimeout.Of(s),
			AutoCreateTopics: config.AutoCreateTopicsEnable.Of(s), DeleteTopics: config.DeleteTopicEnable.Of(s),
			MaxPagePartitions:  config.MaxRequestPartitionSizeLimit.Of(s),
			VerifyTransactions: func() bool { return config.TransactionPartitionVerificationEnable.Of(b.config()) },
		},
		ID: b.id, ClusterID: b.clusterID, Logger: b.log, Users: b.users, Tokens: b.tokens, ACLs: b.acls, Quotas: b.quotas,
		Engine: b.engine, Metadata: b.cluster, Replicas: b.replicas, Control: b.control, Controller: b.controller,
		Groups: b.groups, Transactions: b.transactions, ProducerIDs: b.producerIDs, Intercept: b.options.Intercept,
		Quorum: b.quorumHealth, Features: b.features, Offer: b.gate.Offer,
		ShareStates: b.shareStates, Lag: b.lag, Shares: b.shares, Delivery: b.delivery,
		Markers: txn.NewMarkerWriter(b.replicas, b.groups, b.log),
		Fetches: &fetch.Service{Settings: settings.FetchOf(s), Replicas: b.replicas, Metadata: b.cluster},
		Admin: admin.New(admin.Options{
			Settings: b.live, LogLevel: b.logLevel, Adopt: b.registry.configChanged, Store: b.cappedStore, Metadata: b.cluster, Logger: b.log,
			Groups: b.ofGroups, DiskIgnoresCase: b.ignoresCase,
		}),
		Logins: &login.Service{
			Timeout: config.AuthenticationTimeout.Of(s), FailureDelay: config.FailedAuthenticationDelay.Of(s), Alone: s.Embedded(),
			ACLs: b.acls, Listeners: b.listeners, Accounts: b.accounts(), Logins: b.logins, Logger: b.log,
		},
	})
}

// awaitOwnPartitions spares a lone broker's first clients from hearing that their topics do not exist.
func (b *Broker) awaitOwnPartitions(ctx context.Context) error {
	topics, err := reconcile.StoredTopics(ctx, b.store)
	if err != nil {
		return err
	}
	doomed, err := znode.MarkedForDeletion(ctx, b.store)
	if err != nil {
		return err
	}
	wait, cancel := context.WithTimeout(ctx, ownPartitionsWait)
	defer cancel()
	err = b.cluster.Await(wait, func() bool {
		return b.cluster.Broker(b.id) != nil && len(b.cluster.Topics()) >= len(topics)-len(doomed)
	})
	if err != nil && ctx.Err() == nil {
		b.log.Warn("serving before the controller has announced every topic")
	}
	return ctx.Err()
}
