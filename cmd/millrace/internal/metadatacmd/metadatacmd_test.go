package metadatacmd

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// TestScripts runs each file of testdata. Its own directives are:
//
//	broker dir= id= cluster=   makes a log directory, and <dir>.properties that names it
//	log dir= topic= index= id= epoch= producer=   appends an old record to a partition
//	hold dir=                  locks a log directory, as a running broker does
//	remove path=
//	records dir=               counts the records in each log
//
// and those of [kraftDirectives].
func TestScripts(t *testing.T) {
	directives := kraftDirectives(t)
	for _, name := range []string{"broker", "log", "hold", "remove", "records"} {
		directives[name] = execute
	}
	clitest.Suite{
		Commands: []func() *cobra.Command{New},
		Setup: func(s *clitest.Script) {
			dir, err := os.Getwd()
			s.Check(err)
			s.Define("PWD", dir)
		},
		Directives: directives,
		Scrub:      map[string]string{`(generation|accepted)\\":\d{13}`: `$1\":TIME`},
	}.Run(t)
}

func execute(s *clitest.Script, d *datadriven.TestData) string {
	t := s.T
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
		check(t, metaprops.Write(vfs.OS{}, path, metaprops.File{BrokerID: int32(id), ClusterID: cluster}))
		check(t, os.WriteFile(path+".properties", []byte("log.dirs="+path), 0o644))
	case "log":
		appendRecord(t, d, path)
	case "hold":
		logs, err := engine.Lock(engine.Options{Dirs: []string{path}})
		check(t, err)
		t.Cleanup(func() { check(t, logs.Close()) })
	case "remove":
		check(t, os.RemoveAll(path))
	case "records":
		return countRecords(t, path)
	}
	return ""
}

func openEngine(t *testing.T, dir string) *engine.Engine {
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

	logs := openEngine(t, dir)
	log, err := logs.Create(kafka.Partition{Topic: topic, Index: int32(index)}, kafka.TopicID{byte(id)})
	check(t, err)
	_, err = log.Append(builder.Build(), engine.AppendOptions{LeaderEpoch: int32(epoch)})
	check(t, err)
	check(t, logs.Close())
}

func countRecords(t *testing.T, dir string) string {
	t.Helper()
	logs := openEngine(t, dir)
	var records int64
	for _, log := range logs.Logs() {
		records += log.Bounds().End - log.Bounds().Start
	}
	check(t, logs.Close())
	return fmt.Sprintln(records)
}
