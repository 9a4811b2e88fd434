package checkcmd

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/password"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/internal/vfs"
)

func (c *checker) checkMetadata(ctx context.Context) {
	if c.settings.Embedded() {
		c.checkEmbedded(context.WithoutCancel(ctx)) // the time-out is not for this machine's disks
		return
	}
	if stale, _ := embedded.Exists(c.settings.LogDirs()); stale {
		c.addf(levelWarning, "%s", preflight.StaleStore)
	}
	if c.settings.OnQuorum() {
		c.checkQuorum(ctx)
	} else {
		c.checkZooKeeper(ctx)
	}
}

func (c *checker) checkEmbedded(ctx context.Context) {
	if exists, _ := embedded.Exists(c.settings.LogDirs()); exists && c.running {
		c.addf(levelSkipped, "the running broker holds the embedded store")
		return
	}
	tree, err := embedded.Copy(c.settings.LogDirs())
	if c.passes(err) {
		c.checkStore(ctx, tree.Connect())
		c.passes(tree.Close())
	}
}

func (c *checker) checkZooKeeper(ctx context.Context) {
	options, err := zookeeper.BrokerOptions(c.settings.ZooKeeper())
	if !c.passes(err) {
		return
	}
	c.reportStores("ZooKeeper", options.TLS.Stores(time.Now()))
	if c.offline {
		c.addf(levelSkipped, "ZooKeeper at %s is not asked, because of --offline", options.Connect)
		return
	}
	var cause atomic.Pointer[error]
	options.LeaveChroot, options.OnDialError = true, func(err error) { cause.Store(&err) }
	options.ConnectTimeout = min(options.ConnectTimeout, c.timeout/2) // one silent server must not use up the time
	session, err := zookeeper.Connect(ctx, options)
	switch {
	case err == nil:
		c.checkStore(ctx, session)
		c.passes(session.Close())
	case ctx.Err() == nil:
		c.passes(err)
	default:
		why := "no answer"
		if last := cause.Load(); last != nil {
			why = (*last).Error()
		}
		c.addf(levelRefused, "ZooKeeper at %s is not reached in %v (%s), and start-up would wait for it; check zookeeper.connect, or use --offline",
			options.Connect, c.timeout, why)
	}
}

func (c *checker) checkStore(ctx context.Context, s store.Store) {
	if c.passes(preflight.CheckController(ctx, s)) {
		if _, begun, err := s.Exists(ctx, znode.MigrationPath); c.passes(err) && begun {
			c.addf(levelWarning, "%s exists, so a migration to KRaft has begun or was reverted; Millrace cannot take part in one",
				znode.MigrationPath)
		}
	}
	if c.identity == nil {
		c.addf(levelSkipped, "the rest depends on whose the log directories are")
		return
	}
	switch cluster, err := c.identity.Cluster(ctx, s); {
	case !c.passes(err):
	case cluster == "":
		c.addf(levelOK, "the store is empty, so this would be a new cluster")
	default:
		c.addf(levelOK, "the cluster's id is %s", cluster)
		c.checkMark(ctx, s, cluster)
		c.readStoredSettings(ctx, s)
		c.checkRegistration(ctx, s)
	}
}

// checkMark passes over a running broker, whose mark may be later than what has been read of the store.
func (c *checker) checkMark(ctx context.Context, s store.Store, cluster string) {
	if c.running {
		return
	}
	dirs := slices.Sorted(maps.Keys(c.identity.Files))
	own, passedOver := logdir.ReadMark(vfs.OS{}, dirs, cluster, c.brokerID)
	if passedOver != nil {
		c.addf(levelWarning, "metadata that is older than the logs might not be noticed: %v", passedOver)
	}
	stored, err := znode.ReadMarks(ctx, s, c.brokerID)
	if err == nil {
		_, err = preflight.CheckMark(ctx, s, vfs.OS{}, dirs, own, stored)
	}
	c.passes(err)
}

// readStoredSettings lets the later steps see what start-up would, such as a keystore that was replaced while the broker ran.
func (c *checker) readStoredSettings(ctx context.Context, s store.Store) {
	vault := password.NewVault(c.settings.PasswordEncoder())
	settings, leftOut, err := vault.Overlay(ctx, s, c.settings, znode.BrokerEntity(c.brokerID))
	if !c.passes(err) {
		return
	}
	c.settings = settings
	for _, problem := range leftOut {
		c.addf(levelIgnored, "a stored setting: %v", problem)
	}
	if keys := settings.Unknown(); keys != nil {
		message := "stored settings that mean nothing to this broker: " + strings.Join(keys, ", ")
		c.findings = append(c.findings, finding{levelUnknown, c.subject, message, keys})
	}
}

func (c *checker) checkRegistration(ctx context.Context, s store.Store) {
	if c.settings.Embedded() || !c.review.Holds(config.ListenerKeys, config.IDKeys) {
		return
	}
	live, _, err := znode.Brokers(ctx, s)
	if !c.passes(err) {
		return
	}
	c.addf(levelOK, "%s registered", cli.Count(len(live), "broker is", "brokers are"))
	if !c.running && slices.ContainsFunc(live, func(b znode.Broker) bool { return b.ID == c.brokerID }) {
		c.addf(levelWarning, "a broker with id %d is registered, and does not hold these directories; unless it has just crashed, stop it or change broker.id",
			c.brokerID)
	}
	thisMachine := func() (preflight.Machine, error) { return preflight.ThisMachine(ctx) }
	if endpoints, err := preflight.Advertised(c.settings, thisMachine, func(string) int { return 0 }); c.passes(err) {
		c.passes(znode.CheckEndpointsFree(ctx, s, znode.Broker{ID: c.brokerID, Endpoints: endpoints}))
	}
}
