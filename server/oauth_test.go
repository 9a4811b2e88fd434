package server_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
	"github.com/millrace-broker/millrace/server"
)

// dials counts a client's connections.
type dials struct{ atomic.Int32 }

func (d *dials) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) { d.Add(1) }

func TestAClientLogsInAgainWithANewToken(t *testing.T) {
	p := oauthtest.New(t)
	p.SetLifetime(4 * time.Second)
	broker, err := server.Start(t.Context(), server.Options{Settings: append(p.Settings(),
		"listeners=SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol=SASL_PLAINTEXT", "log.dirs="+t.TempDir(),
		"sasl.enabled.mechanisms=OAUTHBEARER", "sasl.mechanism.inter.broker.protocol=OAUTHBEARER",
	)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := broker.Close(); err != nil {
			t.Error(err)
		}
	}()
	var (
		logins      atomic.Int32
		connections dials
	)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation(), kgo.WithHooks(&connections),
		kgo.SASL(oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			logins.Add(1)
			return oauth.Auth{Token: p.Sign("ann")}, nil
		})))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for offset := int64(0); logins.Load() <= connections.Load(); offset++ {
		record, err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("value")}).First()
		if err != nil || record.Offset != offset {
			t.Fatalf("record %d is at %d, %v", offset, record.Offset, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
