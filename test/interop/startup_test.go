//go:build integration

package interop

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// wantRefusal starts a broker that must end with one line that holds all of mentions.
func wantRefusal(t *testing.T, broker *harness.Broker, mentions ...string) {
	t.Helper()
	broker.Launch()
	if status := broker.Wait(); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	var complaints []string
	for line := range strings.Lines(broker.Log()) {
		if !strings.Contains(line, "level=INFO") {
			complaints = append(complaints, line)
		}
	}
	if len(complaints) != 1 || !strings.HasSuffix(broker.Log(), complaints[0]) {
		t.Fatalf("want one last line of complaint, got %q", complaints)
	}
	for _, mention := range mentions {
		if !strings.Contains(complaints[0], mention) {
			t.Errorf("%q does not mention %q", complaints[0], mention)
		}
	}
}

func TestStartUpNamesAPortInUse(t *testing.T) {
	broker := harness.NewBroker(t, harness.Millrace, nil)
	squatter, err := net.Listen("tcp", broker.Addr())
	harness.Check(t, err)
	wantRefusal(t, broker, broker.Addr(), "in use", "listeners")

	harness.Check(t, squatter.Close())
	broker.Start() // the failed start has left nothing in the way
}

func TestStartUpNamesADirectoryThatCannotBeMade(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	harness.Check(t, os.WriteFile(file, nil, 0o644))
	dir := filepath.Join(file, "data")
	wantRefusal(t, harness.NewBroker(t, harness.Millrace, harness.Settings{"log.dirs": dir}), dir, "log.dirs")
}

func TestStartUpNamesALockedDirectory(t *testing.T) {
	holder := harness.StartBroker(t, harness.Millrace, nil)
	wantRefusal(t, harness.NewBroker(t, harness.Millrace, harness.Settings{"log.dirs": holder.LogDir()}), holder.LogDir(), "log.dirs")
	holder.CreateTopic("unharmed", 1, 1, nil)
	holder.Stop()
}

func TestStartUpNamesAMalformedSetting(t *testing.T) {
	for key, value := range map[string]string{
		"num.partitions":            "three",
		"log.segment.bytes":         "-5",
		"auto.create.topics.enable": "yes",
		"listeners":                 "127.0.0.1",
	} {
		t.Run(key, func(t *testing.T) {
			wantRefusal(t, harness.NewBroker(t, harness.Millrace, harness.Settings{key: value}), key, value)
		})
	}
}

func TestStartUpReadsAFileAsPeopleSaveIt(t *testing.T) {
	addr, path := harness.FreeAddr(t), filepath.Join(t.TempDir(), "server.properties")
	harness.Check(t, os.WriteFile(path, []byte(strings.Join([]string{
		"\uFEFFbroker.id = 7  ",
		"# a comment",
		"listeners=\\",
		"    PLAINTEXT://" + addr + " ",
		"log.dirs=" + t.TempDir() + "\t",
		"delete.topic.enable=TRUE",
		"num.partitions: 3 ",
		"millrace.http.listener= ",
	}, "\r\n")), 0o644))
	broker := harness.StartProcess(t, harness.MillraceBinary(t), "serve", path)
	broker.AwaitLog("broker started")

	admin := kadm.NewClient(harness.NewClient(t, []string{addr}))
	created, err := admin.CreateTopic(t.Context(), -1, -1, nil, "t")
	harness.Check(t, err)
	brokers, err := admin.ListBrokers(t.Context())
	harness.Check(t, err)
	if created.NumPartitions != 3 || len(brokers) != 1 || brokers[0].NodeID != 7 || strings.Contains(broker.Log(), "level=WARN") {
		t.Errorf("got %d partitions on %+v", created.NumPartitions, brokers)
	}
	if status := broker.Stop(); status != 0 {
		t.Errorf("exit status %d after SIGTERM", status)
	}
}
