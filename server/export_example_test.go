package server_test

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/engine/recordlog"
	"github.com/millrace-broker/millrace/server"
)

func export(w io.Writer, logDir, topic string, partition int32) error {
	reader, err := recordlog.OpenReader(logDir, topic, partition)
	if err != nil {
		return err
	}
	for record, err := range reader.Records(recordlog.Oldest) {
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%d %q %q\n", record.Offset, record.Key, record.Value)
	}
	return nil
}

// A partition is exported from the files of a broker that is running.
func Example_export() {
	dir, err := os.MkdirTemp("", "millrace")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	broker, err := server.Start(context.Background(), server.Options{Settings: []string{
		"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + dir, "replica.high.watermark.checkpoint.interval.ms=100",
	}})
	if err != nil {
		panic(err)
	}
	defer func() { _ = broker.Close() }()
	client, _ := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("orders"))
	defer client.Close()
	produced := client.ProduceSync(context.Background(), kgo.KeyStringRecord("ada", "2 spades"), kgo.KeyStringRecord("bob", "1 rake"))

	fmt.Println(produced.FirstErr(), export(os.Stdout, dir, "orders", 0))
	// Output:
	// 0 "ada" "2 spades"
	// 1 "bob" "1 rake"
	// <nil> <nil>
}
