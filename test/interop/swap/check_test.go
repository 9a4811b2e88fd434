//go:build integration

package swap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// TestCheckBesideKafka is the first step of a migration: millrace check on the file of a Kafka broker that runs.
func TestCheckBesideKafka(t *testing.T) {
	zk := harness.StartZooKeeper(t)
	kafka := harness.StartBroker(t, harness.Kafka, harness.Settings{"broker.id": "1", "zookeeper.connect": zk.Connect()})
	kafka.CreateTopic("orders", 2, 1, nil)
	check := func(status int, wanted string, overrides ...string) {
		t.Helper()
		args := []string{"check", kafka.PropertiesFile(), "--timeout", "1m", "--override", "millrace.http.listener="}
		for _, override := range overrides {
			args = append(args, "--override", override)
		}
		if got := harness.MillraceTool(t, args...).Try(); got.ExitCode != status || !strings.Contains(got.Stdout, wanted) {
			t.Errorf("with %q: want exit status %d and %q, got %+v", overrides, status, wanted, got)
		}
	}
	check(0, "a running broker has locked it")
	check(0, "1 broker is registered")

	elsewhere := []string{"log.dirs=" + t.TempDir(), "listeners=PLAINTEXT://127.0.0.1:0", "advertised.listeners=PLAINTEXT://" + kafka.Addr()}
	check(0, "a broker with id 1 is registered", elsewhere...)
	check(1, "broker 1 is at "+kafka.Addr(), append(elsewhere, "broker.id=2")...)

	check(1, "the metadata store is empty", "zookeeper.connect="+zk.Connect()+"/mistyped")
	session, err := zookeeper.Connect(t.Context(), zookeeper.Options{Connect: zk.Connect()})
	harness.Check(t, err)
	defer func() { harness.Check(t, session.Close()) }()
	if _, created, err := session.Exists(t.Context(), "/mistyped"); created || err != nil {
		t.Errorf("the check has created the chroot, or: %v", err)
	}

	kafka.Kill()
	check(0, "was not shut down cleanly")
	_, err = os.Stat(filepath.Join(kafka.LogDir(), logdir.LockFile))
	harness.Check(t, err) // a broker or a tool that had locked the directory would have removed it
}
