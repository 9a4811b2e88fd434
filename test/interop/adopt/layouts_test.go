//go:build integration && interop

package adopt

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestLayoutOfThreeVoters(t *testing.T) {
	for _, run := range []struct {
		name    string
		release harness.Release
		end     func(*cluster)
	}{
		{"4.4 after a kill", harness.Release4, (*cluster).kill},
		{"4.4 after a clean stop", harness.Release4, (*cluster).stop},
		{"3.9 after a clean stop", harness.Release3, (*cluster).stop},
	} {
		t.Run(run.name, func(t *testing.T) {
			c := newCluster(t, run.release, harness.BothRoles, harness.BothRoles, harness.BothRoles)
			c.Nodes[0].Settings["controlled.shutdown.enable"] = "false" // The last would wait minutes for a majority.
			c.Format()
			c.StartKafka()
			k := c.fill()
			run.end(c)
			c.takeOver(k)
		})
	}
}

// The voter with the lowest id has missed everything, and must not be the founder.
func TestLayoutOfMereControllersOneOfWhichLags(t *testing.T) {
	c := newCluster(t, harness.Release4, harness.ControllerRole, harness.ControllerRole, harness.ControllerRole, harness.BrokerRole)
	broker, disks := c.Nodes[3], t.TempDir()
	broker.Settings["log.dirs"] = filepath.Join(disks, "a") + "," + filepath.Join(disks, "b")
	broker.Settings["metadata.log.dir"] = filepath.Join(disks, "metadata")
	c.Format()
	c.StartKafka()
	c.Nodes[0].Kill()
	k := c.fill()
	broker.Stop()
	c.stop()

	// Until a broker joins, even a quorum that has been founded can be undone.
	c.adoptAll()
	for _, voter := range c.Nodes[:3] {
		voter.Program = harness.Millrace
		voter.Launch()
	}
	harness.Eventually(t, "the quorum", func() error {
		if got := harness.MillraceTool(t, "metadata", "export", broker.PropertiesFile()).Try(); !strings.Contains(got.Stdout, orders) {
			return fmt.Errorf("an export gives %+v", got)
		}
		return nil
	})
	c.wantRefusal(c.adopt(broker, "--undo", "--execute"), "a voter of Millrace's runs")
	c.stop()
	c.adoptAll("--undo")
	c.StartKafka()
	c.Nodes[0].Kill()
	broker.CreateTopic("later", 1, 1, nil)
	k.write(c.client(), "later", 0)
	k.metadata, k.epochs = c.describe()
	c.stop()
	c.takeOver(k)
}

// It has a dynamic quorum, as in Kafka's quick start, and a stored password.
func TestLayoutOfASoleNode(t *testing.T) {
	c := newCluster(t, harness.Release4, harness.BothRoles)
	b := c.Nodes[0]
	_, b.Settings["controller.quorum.bootstrap.servers"], _ = strings.Cut(b.Settings["controller.quorum.voters"], "@")
	delete(b.Settings, "controller.quorum.voters")
	c.Format("--standalone")
	c.StartKafka()
	k := c.fill()
	const key = "listener.name.users.scram-sha-256.sasl.jaas.config"
	altered, err := c.admin().AlterBrokerConfigs(t.Context(),
		[]kadm.AlterConfig{{Name: key, Value: new(harness.JAASModule(mechanism, "stored", "stored-secret") + ";")}}, 1)
	c.check(err)
	c.check(altered[0].Err)
	c.stop()
	c.wantRefusal(c.adopt(b, "--execute"), "password.encoder.secret")
	b.Settings["password.encoder.secret"] = "encoder-secret"
	b.Settings["millrace.quorum.secret.file"] = securitytest.WriteFile(t, strings.Repeat("s", 32))
	c.takeOver(k, "--standalone")
	exported := harness.MillraceTool(t, "metadata", "export", b.PropertiesFile()).Must()
	if !strings.Contains(exported, key) || strings.Contains(exported, "stored-secret") || strings.Contains(b.Log(), "cannot be decrypted") {
		t.Error("the stored password is lost, or in the clear")
	}
}

// It has neither SCRAM nor tokens.
func TestLayoutOfTheFirstRelease(t *testing.T) {
	c := newCluster(t, harness.FirstKRaftRelease, harness.ControllerRole, harness.BrokerRole)
	delete(c.Nodes[1].Settings, "delegation.token.secret.key")
	c.Format()
	c.StartKafka()
	k := &contents{cluster: c, values: map[string][]string{}}
	c.Brokers()[0].CreateTopic(prices, 1, 1, harness.Settings{"cleanup.policy": "compact"})
	k.write(c.client(), prices, 0)
	acls := kadm.NewACLs().Deny("User:mallory").DenyHosts("*").Topics(prices).Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral)
	_, err := c.admin().CreateACLs(t.Context(), acls)
	c.check(err)
	c.wantRefusal(c.adopt(c.Nodes[0], "--execute"), "stop the whole cluster first")
	c.stop()
	c.adoptAll()
	c.checkKafkaIsKeptOut(c.Nodes[0])
	c.StartMillrace()
	k.checkRecords()
	if metadata, _ := c.describe(); !strings.Contains(fmt.Sprint(metadata), "User:mallory") || !strings.Contains(fmt.Sprint(metadata), "prices cleanup.policy compact") {
		t.Errorf("Millrace has\n%s", metadata)
	}
}
