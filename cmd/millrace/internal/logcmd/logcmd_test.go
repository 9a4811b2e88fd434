package logcmd

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// TestGolden runs each script in testdata on a fresh log directory named data. Its own directives are
//
//	flip FILE BYTE invert one byte
//	remove FILE
//	legacy FILE    write a segment of old messages
//	join           make the directory that of a cluster's broker
//	hold           open the directory as a broker does
//	crash DIR      copy a running broker's directory, whose journal has three appends to each of two partitions
//	shorten FILE BYTES
func TestGolden(t *testing.T) {
	clitest.Suite{
		Commands: []func() *cobra.Command{New},
		Setup:    func(s *clitest.Script) { populate(s.T) },
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{
			"flip": step, "remove": step, "legacy": step, "join": step, "hold": step, "crash": step, "shorten": step,
		},
		Scrub: map[string]string{`(token=|"token":")\d{20}`: "${1}TOKEN"},
	}.Run(t)
}

func step(s *clitest.Script, d *datadriven.TestData) string {
	switch d.Cmd {
	case "flip":
		data := must(os.ReadFile(d.CmdArgs[0].Key))
		data[must(strconv.Atoi(d.CmdArgs[1].Key))] ^= 0xff
		check(os.WriteFile(d.CmdArgs[0].Key, data, 0o644))
	case "remove":
		check(os.Remove(d.CmdArgs[0].Key))
	case "legacy":
		plain, wrapped := batch.Builder{}, batch.Builder{BaseOffset: 1, Codec: batch.Snappy}
		plain.Add(0, nil, []byte("magic 0"))
		wrapped.Add(startMs, nil, []byte("magic 1"))
		wrapped.Add(startMs+1, nil, []byte("wrapped"))
		data := must(batch.DownConvert(nil, plain.Build(), 0, 0, 0))
		check(os.WriteFile(d.CmdArgs[0].Key, must(batch.DownConvert(data, wrapped.Build(), 1, 0, 1<<10)), 0o644))
	case "crash":
		crash(s.T, d.CmdArgs[0].Key)
	case "shorten":
		check(os.Truncate(d.CmdArgs[0].Key, int64(must(strconv.Atoi(d.CmdArgs[1].Key)))))
	case "join":
		check(metaprops.Write(vfs.OS{}, "data", metaprops.File{BrokerID: 1, ClusterID: "cluster"}))
	case "hold":
		e := must(engine.Lock(engine.Options{Dirs: []string{"data"}}))
		s.T.Cleanup(func() { check(e.Close()) })
	}
	return ""
}

const startMs = 1_740_830_400_000 // 2025-03-01T12:00:00Z

func crash(t *testing.T, copied string) {
	t.Helper()
	config, dir := engine.DefaultConfig(), t.TempDir()
	config.Durable, config.SegmentAge, config.Retention = true, engine.Forever, -1
	e := must(engine.Open(t.Context(), engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}))
	defer func() { check(e.Close()) }()
	for index := range int32(2) {
		log := must(e.Create(kafka.Partition{Topic: "orders", Index: index}, kafka.TopicID{1}))
		for i := range int64(4) { // The first is synced in its segment.
			var b batch.Builder
			b.Add(startMs+i, nil, fmt.Append(nil, "order ", i))
			must(log.Append(b.Build(), engine.AppendOptions{}))
			check(log.Sync(i + 1))
		}
	}
	check(os.CopyFS(copied, os.DirFS(dir)))
}

func populate(t *testing.T) {
	t.Helper()
	config := engine.DefaultConfig()
	config.SegmentBytes, config.IndexIntervalBytes, config.SegmentAge, config.Retention = 600, 150, engine.Forever, -1
	e := must(engine.Open(t.Context(), engine.Options{Dirs: []string{"data"}, Config: func(string) engine.Config { return config }}))
	defer func() { check(e.Close()) }()
	create := func(topic string, index int32) *engine.Log {
		return must(e.Create(kafka.Partition{Topic: topic, Index: index}, kafka.TopicID{topic[0], topic[2]}))
	}
	add := func(log *engine.Log, b batch.Builder, keysAndValues ...[]byte) {
		end := log.Bounds().End
		for i := 0; i < len(keysAndValues); i += 2 {
			b.Add(startMs+60_000*(end+int64(i/2)), keysAndValues[i], keysAndValues[i+1])
		}
		must(log.Append(b.Build(), engine.AppendOptions{LeaderEpoch: int32(end / 10)}))
	}

	orders := create("orders", 0)
	for i := range int32(9) {
		b := batch.Builder{Transactional: i < 2, Producer: &batch.Producer{ID: 7, BaseSequence: 2 * i}}
		add(orders, b, []byte("ada"), fmt.Appendf(nil, "%d spades", i), []byte("bob"), nil)
		if b.Transactional {
			marker := batch.NewMarker(7, 0, batch.Marker{Commit: i == 0, CoordinatorEpoch: 4}, startMs+60_000*orders.Bounds().End)
			must(orders.Append(marker, engine.AppendOptions{Internal: true}))
		}
	}
	create("orders", 10)
	var hostile batch.Builder
	hostile.Add(startMs, []byte("\x1b[2J\r\n\u009b\u202e\U000e0001"), []byte("\xff\x00"), batch.Header{Key: []byte("\a"), Value: []byte("naïve <&>")})
	must(create("orders", 2).Append(hostile.Build(), engine.AppendOptions{}))

	offsetKey := must(coordrecord.OffsetKey{Group: "billing\u009b", Partition: kafka.Partition{Topic: "orders"}}.Encode())
	add(create(coordrecord.OffsetsTopic, 0), batch.Builder{},
		offsetKey, must(coordrecord.Offset{Offset: 12, LeaderEpoch: 1, CommitTimeMs: startMs}.Encode()),
		must(coordrecord.GroupKey{Group: "billing"}.Encode()), must(coordrecord.Group{ProtocolType: "consumer", Generation: 3}.Encode()),
		offsetKey, nil,
		[]byte{0, 9}, []byte{0, 0})
	txn := coordrecord.Txn{ProducerID: 7, State: coordrecord.Ongoing, Topics: []coordrecord.TxnTopic{{Topic: "orders", Partitions: []int32{0}}}}
	add(create(coordrecord.TransactionsTopic, 0), batch.Builder{}, must(coordrecord.TxnKey{TransactionalID: "till"}.Encode()), must(txn.Encode()))
}
