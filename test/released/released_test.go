// Package released_test uses every Go name that a released manual shows, as its readers do. Those names are
// kept for good, so add to this file and change nothing in it. Any other exported name may move or go.
package released_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func TestEmbeddingABroker(t *testing.T) {
	file := filepath.Join(t.TempDir(), "server.properties")
	check(os.WriteFile(file, []byte("listeners=PLAINTEXT://127.0.0.1:0\n"), 0o600))
	broker := must(server.Start(t.Context(), server.Options{
		File: file, Environ: []string{"KAFKA_LOG_DIRS=" + t.TempDir()}, Settings: []string{"group.initial.rebalance.delay.ms=0"},
		Logger: slog.New(slog.DiscardHandler), DefaultHTTP: false,
	}))
	client := must(kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation()))
	record := must(client.ProduceSync(t.Context(), &kgo.Record{Topic: "greetings", Value: []byte("hello")}).First())
	client.Close()
	check(broker.Close())
	<-broker.Done()
	if record.Offset != 0 || broker.Err() != nil {
		t.Errorf("the record is at offset %d, and the broker ended with %v", record.Offset, broker.Err())
	}
}

func TestUsingTheEngineAlone(t *testing.T) {
	options := engine.Options{Dirs: []string{t.TempDir()}}
	orders := engine.Partition{Topic: "orders", Index: 0}

	e := must(engine.Open(t.Context(), options))
	l := must(e.Create(orders, [16]byte{}))
	var b batch.Builder
	b.Add(time.Now().UnixMilli(), []byte("ada"), []byte("2 spades"))
	b.Add(time.Now().UnixMilli(), []byte("bob"), []byte("1 rake"))
	result := must(l.Append(b.Build(), engine.AppendOptions{}))
	check(l.Sync(result.LastOffset + 1))
	check(e.Close())

	e = must(engine.Open(t.Context(), options))
	defer func() { check(e.Close()) }()
	var r engine.Range
	defer r.Release()
	check(must(e.Log(orders)).Read(0, engine.ReadOptions{MaxBytes: 1 << 20, AtLeastOne: true}, &r))
	var got []string
	for b, err := range r.Batches() {
		check(err)
		for record, err := range b.Records(1 << 20) {
			check(err)
			got = append(got, fmt.Sprintf("%d %s: %s", record.Offset, record.Key, record.Value))
		}
	}
	if want := []string{"0 ada: 2 spades", "1 bob: 1 rake"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestConfiguringALog(t *testing.T) {
	config := engine.DefaultConfig()
	config.Retention, config.RetentionBytes, config.Compact, config.Delete = time.Hour, 1<<30, true, true
	config.FlushMessages, config.FlushInterval = 1, time.Second
	e := must(engine.Open(t.Context(), engine.Options{Dirs: []string{t.TempDir()}, Config: func(string) engine.Config { return config }}))
	defer func() { check(e.Close()) }()
	l := must(e.Create(engine.Partition{Topic: "orders"}, [16]byte{}))
	appendKeyless := func() error {
		var b batch.Builder
		b.Add(time.Now().UnixMilli(), nil, []byte("value"))
		_, err := l.Append(b.Build(), engine.AppendOptions{})
		return err
	}
	if appendKeyless() == nil {
		t.Error("a compacted log took a record without a key")
	}
	l.SetConfig(engine.DefaultConfig())
	check(appendKeyless())
}
