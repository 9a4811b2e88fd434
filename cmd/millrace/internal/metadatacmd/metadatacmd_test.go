package metadatacmd

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/segment/batch"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestScripts runs each file of testdata in an empty directory. Run it with
// -rewrite to regenerate the expected output. The directives are:
//
//	broker dir= id= cluster=   makes a log directory, and <dir>.properties that names it
//	log dir= topic= index= id= epoch= producer=   appends an old record to a partition
//	hold dir=                  locks a log directory, as a running broker does
//	write path=                saves the input as a file
//	remove path=
//	records dir=               counts the records in each log
//	run stdin=                 runs "millrace metadata" with the input as arguments
func TestScripts(t *testing.T) {
	testdata, err := filepath.Abs("testdata")
	check(t, err)
	datadriven.Walk(t, testdata, func(t *testing.T, script string) {
		t.Helper()
		t.Chdir(t.TempDir())
		datadriven.RunTest(t, script, func(_ *testing.T, d *datadriven.TestData) string { return execute(t, d) })
	})
}

func execute(t *testing.T, d *datadriven.TestData) string {
	t.Helper()
	var path string
	d.MaybeScanArgs(t, "dir", &path)
	d.MaybeScanArgs(t, "path", &path)
	switch d.Cmd {
	case "broker":
		var id int
		var cluster string
		d.ScanArgs(t, "id", &id)
		d.ScanArgs(t, "cluster", &cluster)
		check(t, os.MkdirAll(path, 0o755))
		check(t, metaprops.Write(path, metaprops.File{BrokerID: int32(id), ClusterID: cluster}))
		check(t, os.WriteFile(path+".properties", []byte("log.dirs="+path), 0o644))
	case "log":
		appendRecord(t, d, path)
	case "hold":
		logs, err := engine.Lock(engine.Options{Dirs: []string{path}})
		check(t, err)
		t.Cleanup(func() { check(t, logs.Close()) })
	case "write":
		check(t, os.WriteFile(path, []byte(d.Input), 0o644))
	case "remove":
		check(t, os.RemoveAll(path))
	case "records":
		return countRecords(t, path)
	case "run":
		var stdin string
		d.MaybeScanArgs(t, "stdin", &stdin)
		return run(t, strings.Fields(d.Input), stdin)
	default:
		d.Fatalf(t, "unknown directive %q", d.Cmd)
	}
	return ""
}

func openLogs(t *testing.T, dir string) *engine.Engine {
	t.Helper()
	forever := engine.DefaultConfig()
	forever.Retention = -1
	logs, err := engine.Open(t.Context(), engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return forever }})
	check(t, err)
	return logs
}

func appendRecord(t *testing.T, d *datadriven.TestData, dir string) {
	t.Helper()
	var topic string
	var index, id, epoch, producer int
	d.ScanArgs(t, "topic", &topic)
	d.ScanArgs(t, "index", &index)
	d.ScanArgs(t, "id", &id)
	d.ScanArgs(t, "epoch", &epoch)
	var builder batch.Builder
	value := []byte("value")
	if d.MaybeScanArgs(t, "producer", &producer) && topic == coordrecord.TransactionsTopic {
		var err error
		value, err = coordrecord.Txn{ProducerID: int64(producer)}.Encode()
		check(t, err)
	} else if producer > 0 {
		builder.Producer = &batch.Producer{ID: int64(producer)}
	}
	builder.Add(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), []byte("key"), value)

	logs := openLogs(t, dir)
	log, err := logs.Create(engine.Partition{Topic: topic, Index: int32(index)}, [16]byte{byte(id)})
	check(t, err)
	_, err = log.Append(builder.Build(), engine.AppendOptions{LeaderEpoch: int32(epoch)})
	check(t, err)
	check(t, logs.Close())
}

func countRecords(t *testing.T, dir string) string {
	t.Helper()
	logs := openLogs(t, dir)
	var records int64
	for _, log := range logs.Logs() {
		records += log.Bounds().End - log.Bounds().Start
	}
	check(t, logs.Close())
	return fmt.Sprintln(records)
}

func run(t *testing.T, args []string, stdin string) string {
	t.Helper()
	root := &cobra.Command{Use: "millrace"}
	root.AddCommand(New())
	root.SetIn(strings.NewReader(stdin))
	var stdout, stderr bytes.Buffer
	status := cli.Run(t.Context(), root, append([]string{"metadata"}, args...), &stdout, &stderr)
	for line := range strings.Lines(stderr.String()) {
		stdout.WriteString("stderr: " + line)
	}
	if status != cli.StatusOK {
		fmt.Fprintln(&stdout, "exit status", status)
	}
	dir, err := os.Getwd()
	check(t, err)
	return strings.ReplaceAll(stdout.String(), dir+string(filepath.Separator), "")
}
