package config

import (
	"slices"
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
	{lacks: "KRaft mode", keys: []string{"process.roles"}},
	{lacks: "migration to KRaft", keys: []string{"zookeeper.metadata.migration.enable"}, harmless: []string{"false"}},
	{lacks: "tiered storage", keys: []string{"remote.log.storage.system.enable", "confluent.tier.feature", "confluent.tier.enable"}, harmless: []string{"false"}},
	{lacks: "constraints on where replicas go", keys: []string{"confluent.log.placement.constraints"}},
	{lacks: "checks of revoked certificates", keys: []string{"zookeeper.ssl.crl.enable", "zookeeper.ssl.ocsp.enable"}, harmless: []string{"false"}},
	{
		lacks:    "custom principal builders",
		keys:     []string{"principal.builder.class"},
		harmless: []string{"org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"},
	},
	{lacks: "way to run Java classes", keys: []string{
		"create.topic.policy.class.name", "alter.config.policy.class.name", "client.quota.callback.class",
		"security.providers", "ssl.engine.factory.class", "sasl.login.class", "sasl.login.callback.handler.class",
		"sasl.server.callback.handler.class", "sasl.client.callback.handler.class",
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

// checkRefused reports in the order of the list, so that a KRaft file is told about process.roles first.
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
