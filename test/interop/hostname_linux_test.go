//go:build integration

package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestABrokerAdvertisesTheMachinesCanonicalName(t *testing.T) {
	t.Parallel()
	const name = "kafka-0.kafka.prod.svc.cluster.local"
	hosts := filepath.Join(t.TempDir(), "hosts")
	harness.Check(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost\n127.0.0.7 "+name+" kafka-0\n"), 0o644))
	broker := harness.NewBroker(t, harness.Millrace, harness.Settings{"advertised.listeners": "PLAINTEXT://:9092"})
	broker.Wrapper = []string{
		harness.Require(t, "unshare", "util-linux"), "--map-root-user", "--uts", "--mount",
		"sh", "-c", `hostname kafka-0 && mount --bind "$0" /etc/hosts && exec "$@"`, hosts,
	}
	broker.Launch()
	broker.AwaitLog("broker started")
	listed, err := broker.ListedBrokers()
	harness.Check(t, err)
	if want := []string{name + ":9092"}; !slices.Equal(listed, want) {
		t.Errorf("got %q, want %q", listed, want)
	}

	check := slices.Concat(broker.Wrapper, []string{
		harness.MillraceBinary(t), "check", broker.PropertiesFile(), "--override", "millrace.http.listener=",
	})
	found := harness.NewCommand(t, check...).Try()
	if !regexp.MustCompile(`warning .*advertised as ` + name + `.*loopback`).MatchString(found.Stdout) {
		t.Errorf("the check does not say that only this machine is known to reach that name: %+v", found)
	}
}
