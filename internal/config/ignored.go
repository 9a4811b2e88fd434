package config

import (
	"slices"
	"strings"
)

// ignoredGroup is a set of Kafka's keys that have no effect here, for one reason.
type ignoredGroup struct {
	because string
	keys    []string // as for [matchesKey]
}

var ignoredGroups = []ignoredGroup{
	{"they tune parts of Kafka's Java broker that Millrace does not have", []string{
		"num.network.threads", "queued.max.requests", "socket.listen.backlog.size",
		"fetch.purgatory.purge.interval.requests", "producer.purgatory.purge.interval.requests",
		"delete.records.purgatory.purge.interval.requests", "zookeeper.clientcnxnsocket",
		"metrics.num.samples", "metrics.sample.window.ms", "metrics.recording.level", "metrics.jmx.*",
		"auto.include.jmx.reporter", "kafka.metrics.polling.interval.secs", "kafka.csv.metrics.*", "telemetry.max.bytes",
		"log.preallocate", "log.cleaner.io.buffer.size", "log.flush.start.offset.checkpoint.interval.ms",
		"socket.connection.setup.timeout.max.ms",
		"unstable.api.versions.enable", "unstable.feature.versions.enable",
	}},
	{"they tune KRaft, or parts of Kafka 4 that Millrace does not have", []string{
		"controller.quorum.*", "metadata.log.*", "metadata.max.*", "sasl.mechanism.controller.protocol",
		"broker.heartbeat.interval.ms", "initial.broker.registration.timeout.ms",
		"server.max.startup.time.ms", "early.start.listeners", "eligible.leader.replicas.enable",
		"log.dir.failure.timeout.ms", "unclean.leader.election.interval.ms",
		"zookeeper.metadata.migration.min.batch.size",
		"group.streams.*", "errors.deadletterqueue.*",
	}},
	{"they tune how Kafka's coordinators run, and Millrace's work differently", []string{
		"group.coordinator.threads", "group.coordinator.background.threads", "group.coordinator.append.linger.ms",
		"group.coordinator.cached.buffer.max.bytes", "group.coordinator.new.enable",
		"group.consumer.assignor.offload.enable", "group.consumer.regex.refresh.interval.ms",
		"group.share.enable", "group.share.assignors", "group.share.assignor.offload.enable", "group.share.max.groups",
		"group.share.initialize.retry.interval.ms", "share.fetch.purgatory.purge.interval.requests",
		"share.coordinator.threads", "share.coordinator.append.linger.ms", "share.coordinator.cached.buffer.max.bytes",
		"share.coordinator.cold.partition.snapshot.interval.ms", "share.coordinator.state.topic.compression.codec",
	}},
	{"Millrace cannot run Java metric reporters, so what they feed (Cruise Control, a vendor's dashboard) gets no figures from this broker", []string{
		"metric.reporters", "kafka.metrics.reporters",
	}},
	{"they choose among Java's implementations of TLS", []string{
		"ssl.protocol", "ssl.provider", "ssl.keymanager.algorithm", "ssl.trustmanager.algorithm", "ssl.secure.random.implementation",
		"zookeeper.ssl.protocol",
	}},
	{"Kerberos tickets are renewed from the keytab when a login needs them", []string{
		"sasl.kerberos.kinit.cmd", "sasl.kerberos.ticket.renew.window.factor", "sasl.kerberos.ticket.renew.jitter",
		"sasl.kerberos.min.time.before.relogin",
	}},
	{"tokens are renewed and retried on a fixed schedule, and their scope decides nothing", []string{
		"sasl.login.*", "sasl.oauthbearer.jwks.endpoint.retry.*", "sasl.oauthbearer.scope.claim.name",
	}},
	{"they matter only with tiered storage, which is off", []string{
		"remote.log.*", "remote.fetch.max.wait.ms", "rsm.config.*", "rlmm.config.*", "log.local.retention.ms", "log.local.retention.bytes",
	}},
	{"Kafka 3.9 no longer reads them either (addresses go in listeners and advertised.listeners)", []string{
		"port", "host.name", "advertised.port", "advertised.host.name", "zookeeper.sync.time.ms",
		"quota.producer.default", "quota.consumer.default",
	}},
}

// findIgnored leaves out the keys of settings with an effect, of refusals and of the quorum, which some of the patterns also cover.
func findIgnored(key string) *ignoredGroup {
	if d := brokerTable.byKey[key]; d != nil && d.section != withoutEffect {
		return nil
	}
	if hasEffect(key) {
		return nil
	}
	for i := range ignoredGroups {
		if matchesKey(ignoredGroups[i].keys, key) && findRefusal(key) == nil && !slices.Contains(QuorumKeys, key) {
			return &ignoredGroups[i]
		}
	}
	return nil
}

func hasEffect(key string) bool {
	d := brokerTable.byKey[key]
	return d != nil && d.section != withoutEffect
}

// matchesKey is [matchesAny] for a key that may be prefixed with a listener, and then with a SASL mechanism.
func matchesKey(patterns []string, key string) bool {
	_, key, prefixed := cutListenerPrefix(key)
	if i := strings.Index(key, ".sasl."); prefixed && i >= 0 {
		key = key[i+1:]
	}
	return matchesAny(patterns, key)
}

// matchesAny reports whether name equals a pattern, or begins like one that ends in a star.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return name == pattern || open && strings.HasPrefix(name, prefix)
	})
}
