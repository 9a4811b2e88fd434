package servertest_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/millrace-broker/millrace/server/servertest"
)

func TestOrdersSurviveALeadersCrash(t *testing.T) {
	cluster := servertest.Start(t, servertest.Brokers(3), servertest.Topic("orders", 1))
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic("orders"),
		kgo.MetadataMinAge(10*time.Millisecond)) // or it looks for the new leader only after 5 seconds
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	order := func(text string, wantOffset int64) {
		record, err := client.ProduceSync(t.Context(), kgo.StringRecord(text)).First()
		if err != nil || record.Offset != wantOffset {
			t.Fatalf("%s: offset %d, %v", text, record.Offset, err)
		}
	}

	order("2 spades", 0)
	cluster.Leader("orders", 0).Crash()
	order("1 rake", 1) // the new leader has the first
}

func TestAnOrderIsSentAgainAfterAnError(t *testing.T) {
	cluster := servertest.Start(t,
		servertest.Topic("orders", 3, "retention.ms=60000"),
		servertest.User("shop", "secret"),
		servertest.Allow("shop", "topic:orders", "write"),
	)
	login := plain.Auth{User: "shop", Pass: "secret"}.AsMechanism()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.SASL(login), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	fault := cluster.Inject(kmsg.Produce, servertest.Fault{Topic: "orders", Err: kerr.NotEnoughReplicas, Times: 2})
	err = client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte("1 hoe")}).FirstErr()
	if err != nil || fault.Hits() != 2 {
		t.Fatalf("after %d errors: %v", fault.Hits(), err)
	}
}
