package servertest

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
)

func awaitHit(t *testing.T, i *Injection) {
	t.Helper()
	for deadline := time.Now().Add(patience); i.Hits() == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the fault has picked no request")
		}
	}
}

func TestAnErrorIsForOneTopicAndWritesNothing(t *testing.T) {
	c := Start(t, Topic("orders", 1), Topic("payments", 1))
	client := c.client(kgo.DisableIdempotentWrite())
	fault := c.Inject(kmsg.Produce, Fault{Topic: "orders", Err: kerr.InvalidRecord})
	for _, result := range client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "payments"}) {
		if errors.Is(result.Err, kerr.InvalidRecord) != (result.Record.Topic == "orders") {
			t.Errorf("%s: %v", result.Record.Topic, result.Err)
		}
	}
	fault.Remove()
	fault.Remove()
	produceAt(t, client, "orders", 0)
	produceAt(t, client, "payments", 1)
}

func TestAFaultEndsAfterItsTimes(t *testing.T) {
	c := Start(t, Topic("orders", 1))
	client := c.client()
	produceAt(t, client, "orders", 0)
	for i, fault := range []Fault{{Err: kerr.NotEnoughReplicas}, {Disconnect: true}, {Disconnect: true, Topic: "orders"}, {}} {
		fault.Times = 1
		first, second := c.Inject(kmsg.Produce, fault), c.Inject(kmsg.Produce, fault)
		produceAt(t, client, "orders", int64(i+1))
		if first.Hits() != 1 || second.Hits() != 1 {
			t.Errorf("%+v has picked %d and %d requests", fault, first.Hits(), second.Hits())
		}
	}
}

func TestADelayHoldsARequestBackUntilItIsRemoved(t *testing.T) {
	c := Start(t, Topic("orders", 1))
	held := c.Inject(kmsg.Produce, Fault{Topic: "orders", Delay: time.Hour, Times: 1})
	offset := make(chan int64)
	c.client().Produce(t.Context(), &kgo.Record{Topic: "orders"}, func(r *kgo.Record, _ error) { offset <- r.Offset })
	awaitHit(t, held)
	produceAt(t, c.client(), "orders", 0)
	held.Remove()
	if got := <-offset; got != 1 {
		t.Errorf("the delayed record is at %d", got)
	}

	held = c.Inject(kmsg.Fetch, Fault{Delay: time.Hour})
	c.client(kgo.ConsumeTopics("orders"))
	awaitHit(t, held)
	c.Broker(1).Crash() // which does not wait for the hour
}

func TestFaultsSpareReplicationAndOtherBrokers(t *testing.T) {
	c := Start(t, Brokers(2), Topic("orders", 1))
	c.MoveLeader("orders", 0, c.Broker(1))
	elsewhere := c.Inject(kmsg.Produce, Fault{Broker: c.Broker(2), Disconnect: true})
	fetches := c.Inject(kmsg.Fetch, Fault{Topic: "orders", Err: kerr.TopicAuthorizationFailed})
	produceAt(t, c.client(), "orders", 0)
	if elsewhere.Hits()+fetches.Hits() > 0 {
		t.Errorf("picked %d produces and %d fetches", elsewhere.Hits(), fetches.Hits())
	}
	if err := c.client(kgo.ConsumeTopics("orders")).PollFetches(t.Context()).Err(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("a consumer got %v", err)
	}
}

// askAboutOrders sends one request, on a connection of its own and without retries.
func (c *Cluster) askAboutOrders(request Request) (kmsg.Response, error) {
	link := wire.NewClient(wire.ClientOptions{Timeout: patience, Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", c.Addrs()[0])
	}})
	defer link.Close()
	req := request.Request()
	nameOrders(reflect.ValueOf(req).Elem())
	return link.Request(c.tb.Context(), req)
}

func TestEveryListedRequestAnswersWithItsError(t *testing.T) {
	c := Start(t, Topic("orders", 1))
	for _, request := range slices.Concat(failByTopic, failWhole) {
		for _, injected := range []*kerr.Error{kerr.PolicyViolation, kerr.UnknownServerError, kerr.CorruptMessage} {
			fault := Fault{Err: injected}
			if slices.Contains(failByTopic, request) {
				fault.Topic = "orders"
			}
			injection := c.Inject(request, fault)
			resp, err := c.askAboutOrders(request)
			if err != nil || !hasCode(reflect.ValueOf(resp).Elem(), injected.Code) || injection.Hits() != 1 {
				t.Errorf("%s with %s: %d hits, and the answer %+v, %v", request.Name(), injected.Message, injection.Hits(), resp, err)
			}
			injection.Remove()
		}
	}
}

func TestEveryRequestForATopicCanBeDisconnected(t *testing.T) {
	c := Start(t, Topic("orders", 1))
	for _, request := range failByTopic {
		injection := c.Inject(request, Fault{Topic: "orders", Disconnect: true})
		if resp, err := c.askAboutOrders(request); err == nil || injection.Hits() != 1 {
			t.Errorf("%s: %d hits, and the answer %+v, %v", request.Name(), injection.Hits(), resp, err)
		}
		injection.Remove()
	}
}

// nameOrders gives each list of a request one element, and makes every name that of the topic.
func nameOrders(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("orders")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		nameOrders(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		nameOrders(v.Index(0))
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch {
			case field.Name == "ResourceType":
				value.SetInt(int64(kmsg.ConfigResourceTypeTopic))
			case field.Name == "Acks", field.Name == "Count":
				value.SetInt(1)
			case field.Name == "ReplicaID", field.Name == "NumPartitions", field.Name == "ReplicationFactor":
				value.SetInt(-1)
			case field.IsExported():
				nameOrders(value)
			}
		}
	}
}

func hasCode(v reflect.Value, code int16) (found bool) {
	switch v.Kind() {
	case reflect.Slice:
		for _, element := range v.Seq2() {
			found = found || hasCode(element, code)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			found = found || field.Name == "ErrorCode" && value.Int() == int64(code) || hasCode(value, code)
		}
	}
	return found
}
