package servertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/config"
)

// Brokers have a listener to themselves, where they need no login and meet no injected fault.
const clientListener, brokerListener = "CLIENT", "BROKER"

// reservedKeys are those that make the brokers one cluster, on loopback and in a directory of its own.
var reservedKeys = []string{
	"broker.id", "node.id", "log.dir", "log.dirs", "zookeeper.connect",
	"listeners", "advertised.listeners", "inter.broker.listener.name",
}

// sharedSettings returns what every broker is given: the defaults for tests, and over them the test's own.
func (p *plan) sharedSettings() ([]string, error) {
	for _, setting := range p.settings {
		if !strings.Contains(setting, "=") { // the broker would give its number among the defaults
			return nil, fmt.Errorf("%q is not of the form key=value", setting)
		}
	}
	for _, key := range reservedKeys {
		if _, found := lookUp(p.settings, key); found {
			return nil, fmt.Errorf("%s cannot be set, as each broker is given its own", key)
		}
	}
	defaults := []string{
		"inter.broker.listener.name=" + brokerListener,
		"group.initial.rebalance.delay.ms=0",
		"group.min.session.timeout.ms=1",
		"offsets.topic.num.partitions=1",
		"transaction.state.log.num.partitions=1",
		fmt.Sprint("offsets.topic.replication.factor=", min(p.brokers, 3)),
		fmt.Sprint("transaction.state.log.replication.factor=", min(p.brokers, 3)),
		"transaction.state.log.min.isr=1",
		"auto.leader.rebalance.enable=false", // a leader stays where the test has put it
		"replica.fetch.wait.max.ms=50",       // a follower takes up a new partition only with its next fetch
		"connection.failed.authentication.delay.ms=0",
		"millrace.log.dir.reserve.bytes=-1",
	}
	if p.brokers > 1 {
		defaults = append(defaults, "zookeeper.connect=in-memory.invalid:2181") // makes it a cluster, and is never dialled
		defaults = append(defaults, "millrace.transactions.v2.enable=true")     // as a lone broker has it
	}
	return p.trustBrokers(slices.Concat(defaults, p.accessSettings(), p.settings))
}

// lookUp returns the value that a key is given last.
func lookUp(settings []string, key string) (value string, found bool) {
	for _, setting := range slices.Backward(settings) {
		if name, value, _ := strings.Cut(setting, "="); strings.EqualFold(strings.TrimSpace(name), key) {
			return strings.TrimSpace(value), true
		}
	}
	return "", false
}

// checkSettings is stricter than a broker, which only warns of an unknown key or listener.
func checkSettings(sources config.Sources) error {
	review := config.Examine(sources)
	errs := review.Refused
	for _, note := range review.Notes {
		switch {
		case note.Kind == config.Unknown:
			errs = append(errs, errors.New(strings.Replace(note.Text, " is ignored", "", 1)))
		case note.Kind == config.Ignored && strings.HasSuffix(note.Text, "no listener has that name"):
			errs = append(errs, errors.New(note.Text))
		}
	}
	return errors.Join(errs...)
}
