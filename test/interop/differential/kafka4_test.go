//go:build integration

package differential

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// suite is one file's part of the comparison with Kafka 4.4, which that file adds by
//
//	var _ = againstKafka4(suite{...})
//
// A scenario is played once for each version of its keys that Kafka 3.9 lacks,
// and the test fails unless every such version has been compared.
type suite struct {
	settings    harness.Settings // for both brokers, which all suites share
	scenarios   []scenario
	differences []*difference // each must occur
}

// kafka4 is the sum of the suites.
var kafka4 = &suite{settings: commonSettings()}

// againstKafka4 adds a suite.
//
//nolint:unparam // it has a result only so that a declaration can call it
func againstKafka4(s suite) suite {
	maps.Copy(kafka4.settings, s.settings)
	kafka4.scenarios = append(kafka4.scenarios, s.scenarios...)
	kafka4.differences = append(kafka4.differences, s.differences...)
	return s
}

// TestSameWireAsKafka4 sets one Millrace on its embedded store against one Kafka that is its own controller.
func TestSameWireAsKafka4(t *testing.T) {
	known := &catalogue{kraft: true}
	kraft := harness.NewKRaft(t, harness.Release4, kafka4.settings, harness.BothRoles)
	c := newComparison(newLoneSide(t, "Kafka", kraft.Nodes[0], known),
		newLoneSide(t, "Millrace", harness.NewBroker(t, harness.Millrace, kafka4.settings), known))
	c.kafka.first.Settings["listener.security.protocol.map"] += ",SASL_PLAINTEXT:SASL_PLAINTEXT"
	c.millrace.first.Settings["broker.id"] = "1"
	c.allowed, c.expected = slices.Concat(kafka4.differences, differences), kafka4.differences
	kraft.Format()
	c.start(t)
	c.prepare(t, prepareFirstBroker)
	c.run(t, kafka4.scenarios)
	if c.played == len(kafka4.scenarios) {
		c.checkComplete(t)
	}
}

func newLoneSide(t *testing.T, name string, broker *harness.Broker, known *catalogue) *cluster {
	t.Helper()
	c := newSide(t, name, broker, known)
	c.guardFirst("org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	c.addresses = strings.NewReplacer(port(t, broker.Addr()), ":first", port(t, c.saslAddr), ":sasl", filepath.Dir(broker.LogDir()), "first")
	return c
}
