package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestChangedSettingsReachEveryBroker(t *testing.T) {
	c := startCluster(t, 2)
	c.place(2, 1)
	other, leader := c[0].connect(), c[1].connect()
	awaitAnswer := func(want error) {
		t.Helper()
		eventually(t, fmt.Sprint("a large batch to get ", want), func() bool {
			code := produce(t, leader, placed.Topic, 0, plainBatch(strings.Repeat("x", 500))).ErrorCode
			return kerr.ErrorForCode(code) == want //nolint:errorlint // both are bare kerr values, or nil
		})
	}
	mustEdit(t, other, everyBroker, "message.max.bytes=200")
	awaitAnswer(kerr.MessageTooLarge)
	mustEdit(t, leader, c[1].itself(), "message.max.bytes=2000")
	awaitAnswer(nil)
	mustEdit(t, other, ofTopic(placed.Topic), "max.message.bytes=200")
	awaitAnswer(kerr.MessageTooLarge)
	mustEdit(t, other, ofTopic(placed.Topic), "max.message.bytes")
	awaitAnswer(nil)

	mustEdit(t, other, everyBroker, "num.replica.fetchers=2", "background.threads=5", "num.io.threads=4", "log.cleaner.threads=2")
	wantEqual(t, "fetchers", config.NumReplicaFetchers.Of(c[0].config()), 2)
	c[1].writePlaced("replicated by a new fetcher")

	c[0].stop()
	c.awaitPlaced(2, 2)
	awaitAnswer(nil)
	mustEdit(t, leader, everyBroker, "min.insync.replicas=2")
	awaitAnswer(kerr.NotEnoughReplicas)
}

func TestStoredRetentionHoldsFromTheStartAndChangesLive(t *testing.T) {
	b := startBroker(t, "log.retention.check.interval.ms=10", "log.segment.bytes=100")
	b.createTopic("kept", 1)
	b.createTopic("witness", 1, "retention.bytes=1")
	mustEdit(t, b.connect(), everyBroker, "log.retention.bytes=1000000")
	earliest := func(link kmsg.Requestor, topic string) int64 { return listOffset(t, link, 7, topic, -2).Offset }
	fill := func(link kmsg.Requestor, topic string) {
		for range 3 {
			mustProduce(t, link, topic, 0, "value")
		}
	}
	fill(b.connect(), "kept")

	b.restartWith("log.retention.bytes=1")
	link := b.connect()
	fill(link, "witness")
	eventually(t, "a round of retention", func() bool { return earliest(link, "witness") > 0 })
	wantEqual(t, "start of the log", earliest(link, "kept"), 0)
	mustEdit(t, link, everyBroker, "log.retention.bytes")
	eventually(t, "the static retention to apply", func() bool { return earliest(link, "kept") > 0 })
}

func TestTheCleanerStartsLive(t *testing.T) {
	b := startBroker(t, "log.cleaner.threads=0", "log.cleaner.dedupe.buffer.size=65536")
	b.createTopic("t", 1, "cleanup.policy=compact", "segment.bytes=100")
	link := b.connect()
	for _, value := range []string{"a", "b", "c", "d"} {
		mustProduce(t, link, "t", 0, value)
	}
	holdsFirst := func() bool {
		fetched := ask[*kmsg.FetchResponse](t, link, 12, fetchRequest("t", 0)).Topics[0].Partitions[0]
		wantCode(t, fetched.ErrorCode, nil)
		return slices.Contains(valuesIn(t, fetched.RecordBatches), "a")
	}
	wantEqual(t, "holds the first value", holdsFirst(), true)
	mustEdit(t, link, b.itself(), "log.cleaner.threads=1", "log.cleaner.backoff.ms=0")
	eventually(t, "the first value to be compacted away", func() bool { return !holdsFirst() })
}

func TestAllowingUncleanElectionsHoldsOne(t *testing.T) {
	for _, of := range []configured{everyBroker, ofTopic(placed.Topic)} {
		c := startCluster(t, 2)
		c.place(1, 2)
		c[1].stop()
		c.awaitPlaced(1, 1)
		c[0].stop()
		c[1].start()
		c.awaitPlaced(metadata.NoBroker, 1)
		mustEdit(t, c[1].connect(), of, "unclean.leader.election.enable=true")
		c.awaitPlaced(2, 2)
	}
}

func TestConnectionLimitsChangeLive(t *testing.T) {
	b := startBroker(t)
	link := b.connect()
	for _, limit := range []string{
		"max.connections=1", "max.connections.per.ip=1", "max.connections.per.ip.overrides=127.0.0.1:1", "listener.name.plaintext.max.connections=1",
	} {
		mustEdit(t, link, b.itself(), limit)
		b.dial(t).wantClosed()
		key, _, _ := strings.Cut(limit, "=")
		mustEdit(t, link, b.itself(), key)
		wantCode(t, describeSettings(t, b.connect(), everyBroker).ErrorCode, nil)
	}
}

func TestAdvertisedListenersChangeLive(t *testing.T) {
	c := startCluster(t, 2)
	b, epoch := c[1], c[1].epoch.Load()
	link := b.connect()
	taken := sendEdits(t, link, editRequest(b.itself(), "advertised.listeners=PLAINTEXT://"+c[0].Addr()))
	wantCode(t, taken.ErrorCode, kerr.InvalidRequest)

	mustEdit(t, link, b.itself(), "advertised.listeners=PLAINTEXT://localhost:0")
	asker := c[0].connect()
	advertised := func() bool {
		for _, listed := range ask[*kmsg.MetadataResponse](t, asker, 9, kmsg.NewPtrMetadataRequest()).Brokers {
			if listed.NodeID == b.id && fmt.Sprint("127.0.0.1:", listed.Port) == b.Addr() {
				return listed.Host == "localhost"
			}
		}
		return false
	}
	eventually(t, "the new address to be announced", advertised)
	wantEqual(t, "epoch", b.epoch.Load(), epoch)
	b.restartWith()
	eventually(t, "the new address to outlast a restart", advertised)
}

func TestPasswordsAreStoredEncryptedAndOutlastTheirSecret(t *testing.T) {
	const key = "listener.name.other.ssl.keystore.password"
	b := startBroker(t, "password.encoder.secret=first")
	inEffect := func() string { return config.SSLKeystorePassword.For(b.config(), "OTHER") }
	stored := func() string {
		settings, err := znode.Config(t.Context(), b.store, znode.BrokerEntity(b.id))
		must(t, err)
		return settings[key]
	}
	link := b.connect()
	mustEdit(t, link, b.itself(), key+"=hush-hush")
	sealed := stored()
	if strings.Contains(sealed+b.logged.String(), "hush-hush") || !strings.Contains(sealed, "encryptedPassword:") {
		t.Errorf("the store holds %q, or the log the password", sealed)
	}
	wantEqual(t, "in effect", inEffect(), "hush-hush")
	wantEqual(t, "described", describedValue(t, link, b.itself(), key), "<null> DYNAMIC_BROKER_CONFIG")

	b.restartWith("password.encoder.secret=second")
	b.awaitLog("cannot be decrypted")
	mustEdit(t, b.connect(), b.itself(), "log.roll.ms=60000")
	wantEqual(t, "with the wrong secret", inEffect(), "")
	wantEqual(t, "stored after another edit", stored(), sealed)

	b.restartWith("password.encoder.old.secret=first")
	wantEqual(t, "with both secrets", inEffect(), "hush-hush")
	b.restartWith("password.encoder.old.secret=")
	wantEqual(t, "with the new secret alone", inEffect(), "hush-hush")
}

func TestUnreadableBrokerSettingsAreNeverTakenForNone(t *testing.T) {
	b := startCluster(t, 1)[0]
	link, node := b.connect(), znode.DefaultEntity(znode.BrokerKind)
	spoil := func() {
		_, err := b.store.Multi(t.Context(), store.Set(node.Path(), []byte("{"), store.AnyVersion))
		must(t, err)
	}
	mustEdit(t, link, everyBroker, "log.retention.ms=-1")
	spoil()
	must(t, znode.SetConfig(t.Context(), b.store, znode.BrokerEntity(b.id), nil))
	b.awaitLog("skipping a notification")
	wantEqual(t, "retention", describedValue(t, link, b.itself(), "log.retention.ms"), "-1 DYNAMIC_DEFAULT_BROKER_CONFIG")
	wantCode(t, replaceSettings(t, link, everyBroker, "log.retention.ms=5000"), nil)
	wantEqual(t, "retention", describedValue(t, link, b.itself(), "log.retention.ms"), "5000 DYNAMIC_DEFAULT_BROKER_CONFIG")

	spoil()
	b.stop()
	if err := b.tryStart(); err == nil || !strings.Contains(err.Error(), node.Path()) {
		t.Errorf("starting gave %v, want an error that names the node", err)
	}
}
