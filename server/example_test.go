package server_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/server"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "millrace")
	broker, err := server.Start(ctx, server.Options{
		Settings: []string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + dir},
	})
	if err != nil {
		log.Fatal(err)
	}

	client, _ := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation())
	record, err := client.ProduceSync(ctx, &kgo.Record{Topic: "greetings", Value: []byte("hello")}).First()
	fmt.Println(record.Offset, err)

	client.Close()
	fmt.Println(broker.Close(), os.RemoveAll(dir))
	// Output:
	// 0 <nil>
	// <nil> <nil>
}
