package metadatacmd

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine/recordlog"
	"github.com/millrace-broker/millrace/server"
)

func TestABrokerServesWhatTheLibraryWroteAfterTheStepThatItNames(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "server.properties")
	check(t, os.WriteFile(file, []byte("listeners=PLAINTEXT://127.0.0.1:0\nlog.dirs="+dir), 0o644))
	events, err := recordlog.Open(dir, "events", nil)
	check(t, err)
	_, err = events.Append(recordlog.Record{Value: []byte("from the library")})
	check(t, err)
	check(t, events.Close())

	_, err = server.Start(t.Context(), server.Options{File: file})
	if err == nil || !strings.Contains(err.Error(), "millrace metadata rebuild") {
		t.Fatalf("the first start gave %v", err)
	}
	for _, args := range [][]string{{"rebuild", file, "--dry-run"}, {"rebuild", file}, {"rebuild", file}} {
		cmd := New()
		cmd.SetArgs(args)
		cmd.SetOut(io.Discard)
		check(t, cmd.ExecuteContext(t.Context()))
	}

	broker, err := server.Start(t.Context(), server.Options{File: file})
	check(t, err)
	defer func() { check(t, broker.Close()) }()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics("events"))
	check(t, err)
	defer client.Close()
	added, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "events"}).First()
	check(t, err)
	first := client.PollRecords(t.Context(), 1)
	check(t, first.Err())
	if got := string(first.Records()[0].Value); got != "from the library" || added.Offset != 1 {
		t.Errorf("the topic begins with %q, and goes on at %d", got, added.Offset)
	}
}
