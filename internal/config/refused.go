package config

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"
)

// This file is the one list of what stops start-up, because a broker that ran on without it would be less secure or
// less durable than its operator believes.

// refusal is a set of keys that ask for something that Millrace lacks.
type refusal struct {
	lacks    string   // completes "Millrace has no ..."
	keys     []string // as for [matchesKey]
	harmless []string // values, beside the empty one, that ask for nothing
}

var refusals = []refusal{
	{lacks: "migration to KRaft", keys: []string{"zookeeper.metadata.migration.enable"}, harmless: []string{"false"}},
	{lacks: "tiered storage", keys: []string{"remote.log.storage.system.enable", "confluent.tier.feature", "confluent.tier.enable"}, harmless: []string{"false"}},
	{lacks: "constraints on where replicas go", keys: []string{"confluent.log.placement.constraints"}},
	{lacks: "checks of revoked certificates", keys: []string{"zookeeper.ssl.crl.enable", "zookeeper.ssl.ocsp.enable"}, harmless: []string{"false"}},
	{
		lacks: "custom principal builders",
		keys:  []string{"principal.builder.class"},
		harmless: []string{
			"org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
			StrimziPackage + "server.OAuthKafkaPrincipalBuilder",
		},
	},
	{lacks: "way to run Java classes", keys: []string{serverHandler.Key()}, harmless: serverHandlers},
	{lacks: "way to run Java classes", keys: []string{loginHandler.Key()}, harmless: loginHandlers},
	{lacks: "way to run Java classes", keys: []string{
		"create.topic.policy.class.name", "alter.config.policy.class.name", "client.quota.callback.class",
		"security.providers", "ssl.engine.factory.class", "sasl.login.class", "sasl.client.callback.handler.class",
	}},
}

func findRefusal(key string) *refusal {
	for i := range refusals {
		if matchesKey(refusals[i].keys, key) {
			return &refusals[i]
		}
	}
	return nil
}

// checkRefused reports in the order of the list.
func checkRefused(settings map[string]given) error {
	keys := sortedKeys(settings)
	for _, r := range refusals {
		for _, key := range keys {
			g := settings[key]
			if g.text == "" || !matchesKey(r.keys, key) {
				continue
			}
			if !slices.ContainsFunc(r.harmless, func(value string) bool { return strings.EqualFold(value, g.text) }) {
				return g.invalid(key, refusalReason(r.lacks))
			}
		}
	}
	return nil
}

func refusalReason(lacks string) string {
	return "Millrace has no " + lacks + ", and ignoring this would be unsafe; remove it to run without"
}

// checkLegacyAddresses refuses settings that give the broker's address only in the keys that Kafka dropped in 3.0.
// To ignore them, as Kafka does, would open every interface where one was meant, or send clients to the wrong host.
func checkLegacyAddresses(settings map[string]given) error {
	if settings[listeners.Key()].text != "" || settings[advertisedListeners.Key()].text != "" {
		return nil
	}
	portOr := func(key, fallback string) string {
		if _, err := strconv.ParseUint(settings[key].text, 10, 16); err != nil {
			return fallback // Kubernetes sets KAFKA_PORT to a URL if there is a service named kafka
		}
		return settings[key].text
	}
	host, port := settings["host.name"].text, portOr("port", defaultPort)
	advertisedHost, advertisedPort := cmp.Or(settings["advertised.host.name"].text, host), portOr("advertised.port", port)
	var key string
	switch {
	case host != "":
		key = "host.name"
	case port != defaultPort:
		key = "port"
	case advertisedHost != "":
		key = "advertised.host.name"
	case advertisedPort != defaultPort:
		key = "advertised.port"
	default:
		return nil
	}
	endpoint := func(host, port string) string { return printable("PLAINTEXT://" + net.JoinHostPort(host, port)) }
	advice := "listeners=" + endpoint(host, port)
	if advertisedHost != host || advertisedPort != port {
		advice += " and advertised.listeners=" + endpoint(advertisedHost, advertisedPort)
	}
	return settings[key].invalid(key,
		"Kafka stopped reading this in 3.0, so the broker would have another address than is meant; set "+advice)
}
