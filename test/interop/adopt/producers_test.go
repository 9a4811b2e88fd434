//go:build integration && interop

package adopt

import (
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Java's producer keeps to version 2 of the protocol, in which it names no partition to the coordinator.
func TestTransactionalProducersThatWereNotRestarted(t *testing.T) {
	c := newCluster(t, harness.Release4, harness.BothRoles)
	b := c.Nodes[0]
	c.Format()
	c.StartKafka()
	b.CreateTopic(ledger, 1, 1, nil)
	b.CreateTopic(orders, 1, 1, nil)
	java := harness.StartDialogue(t, harness.Release4.WithProgram(t, "testdata/Transactor.java").Tool(t, "Transactor", b.Addr()).Args...)
	do := func(producer, want string, commands ...string) {
		t.Helper()
		for _, command := range commands {
			if got := java.Ask(t, strings.Fields(producer+" "+command)...); got[0] != want {
				t.Errorf("%s: %s gave %s, and not %s", producer, command, got, want)
			}
		}
	}
	do("idle", "ok", "start", "begin", "send ledger before", "commit")
	do("finishing", "ok", "start", "begin", "send ledger begun")
	do("widening", "ok", "start", "begin", "send ledger half")
	b.Stop()
	c.adoptAll()
	c.StartMillrace()

	do("finishing", "ok", "send ledger finished", "commit")
	do("widening", "ok", "send orders other-half", "abort", "begin", "send orders again", "commit")
	do("idle", "ok", "begin", "send ledger after", "commit")
	do("idle", "ok", "start", "begin", "send ledger restarted", "send orders too", "commit")
	k := contents{cluster: c, values: map[string][]string{
		ledger: {"before", "begun", "finished", "after", "restarted"}, orders: {"again", "too"},
	}}
	k.checkRecords()
}
