package load_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/internal/wire"
)

// tampering changes the replies to one kind of request, of which there is one in flight.
type tampering struct {
	net.Conn
	key    kmsg.Key
	change func(frame []byte) []byte

	asked   chan kmsg.Key
	pending bytes.Buffer
}

func (c *tampering) Write(p []byte) (int, error) {
	c.asked <- kmsg.Key(binary.BigEndian.Uint16(p[4:]))
	return c.Conn.Write(p)
}

func (c *tampering) Read(p []byte) (int, error) {
	for c.pending.Len() == 0 {
		frame, err := wire.ReadUpTo(c.Conn, nil, 4)
		if err == nil {
			frame, err = wire.ReadUpTo(c.Conn, frame, 4+int(binary.BigEndian.Uint32(frame)))
		}
		if err != nil {
			return 0, err
		}
		if <-c.asked == c.key {
			frame = c.change(frame)
		}
		c.pending.Write(frame)
	}
	return c.pending.Read(p)
}

func rewriting[R kmsg.Response](reply func() R, version int16, change func(R)) func([]byte) []byte {
	return func(frame []byte) []byte {
		r := reply()
		r.SetVersion(version)
		if err := r.ReadFrom(frame[8:]); err != nil {
			panic(err)
		}
		change(r)
		frame = r.AppendTo(frame[:8:8])
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		return frame
	}
}

func TestABrokerThatMisbehavesEndsTheRun(t *testing.T) {
	produced := func(change func(*kmsg.ProduceResponseTopic)) func([]byte) []byte {
		return rewriting(kmsg.NewPtrProduceResponse, 7, func(r *kmsg.ProduceResponse) { change(&r.Topics[0]) })
	}
	fetched := func(change func(*kmsg.FetchResponseTopic)) func([]byte) []byte {
		return rewriting(kmsg.NewPtrFetchResponse, 11, func(r *kmsg.FetchResponse) { change(&r.Topics[0]) })
	}
	o := small(t)
	if _, err := measure(t.Context(), o); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		want   string
		key    kmsg.Key
		change func([]byte) []byte
	}{
		{"claims to have", kmsg.Produce, func(frame []byte) []byte { frame[0] = 0x7f; return frame }},
		{"answers request 0, not 1", kmsg.Produce, func(frame []byte) []byte { clear(frame[4:8]); return frame }},
		{"does not cover", kmsg.Produce, produced(func(r *kmsg.ProduceResponseTopic) { r.Partitions = nil })},
		{"does not cover", kmsg.Produce, produced(func(r *kmsg.ProduceResponseTopic) { r.Topic = "other" })},
		{"not written to", kmsg.Produce, produced(func(r *kmsg.ProduceResponseTopic) { r.Partitions[0].Partition = 9 })},
		{"took a batch at offset 0", kmsg.Produce, produced(func(r *kmsg.ProduceResponseTopic) { r.Partitions[0].BaseOffset = 0 })},
		{`about the topic "other"`, kmsg.Fetch, fetched(func(r *kmsg.FetchResponseTopic) { r.Topic = "other" })},
		{"not asked for", kmsg.Fetch, fetched(func(r *kmsg.FetchResponseTopic) { r.Partitions[0].Partition = 9 })},
		{"gives no offset", kmsg.ListOffsets, rewriting(kmsg.NewPtrListOffsetsResponse, 4, func(r *kmsg.ListOffsetsResponse) { r.Topics = nil })},
	} {
		if _, err := measure(t.Context(), tampered(o, tc.key, tc.change)); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestARunWaitsUntilItsLeadersListTheTopic(t *testing.T) {
	o := small(t)
	if _, err := measure(t.Context(), o); err != nil {
		t.Fatal(err)
	}
	const toTheLeader = 3 // after one that finds the topic, and one that finds its leaders
	var replies atomic.Int32
	late := rewriting(kmsg.NewPtrMetadataResponse, 7, func(r *kmsg.MetadataResponse) {
		r.Brokers = append(r.Brokers, kmsg.MetadataResponseBroker{NodeID: 7, Host: r.Brokers[0].Host, Port: r.Brokers[0].Port})
		if replies.Add(1) == toTheLeader {
			r.Topics[0].ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
	})
	if _, err := measure(t.Context(), tampered(o, kmsg.Metadata, late)); err != nil || replies.Load() <= toTheLeader {
		t.Errorf("got %v after %d replies, want the leader to be asked again", err, replies.Load())
	}
}

func tampered(o load.Options, key kmsg.Key, change func([]byte) []byte) load.Options {
	if o.InFlight = 1; key == kmsg.Fetch {
		o.Mode = load.Fetch
	}
	o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := load.Defaults().Dial(ctx, address)
		return &tampering{Conn: conn, key: key, change: change, asked: make(chan kmsg.Key, 2)}, err
	}
	return o
}

// None of these runs would end without its patience. On a busy machine any of its waits may be the one to run out.
func TestNoRunGoesOnForEver(t *testing.T) {
	o := small(t)
	if _, err := measure(t.Context(), o); err != nil {
		t.Fatal(err)
	}
	o.Patience = 200 * time.Millisecond
	overpaced := o
	overpaced.Rate, overpaced.Bytes, overpaced.BatchBytes, overpaced.Duration = 1e8, 0, 0, 100*time.Millisecond
	for want, o := range map[string]load.Options{
		"timeout":          tampered(o, kmsg.Produce, func([]byte) []byte { return nil }),
		"no whole batch":   tampered(o, kmsg.Fetch, rewriting(kmsg.NewPtrFetchResponse, 11, func(r *kmsg.FetchResponse) { r.Topics = nil })),
		"use a lower rate": overpaced,
	} {
		_, err := measure(t.Context(), o)
		if err == nil || !strings.Contains(err.Error(), want) && !strings.Contains(err.Error(), "timeout") && !strings.Contains(err.Error(), "deadline") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// expiring is a connection whose deadline has passed, as it does in the pauses of a slow pace.
type expiring struct {
	net.Conn
	expired atomic.Bool
}

func (c *expiring) SetDeadline(time.Time) error {
	time.Sleep(10 * time.Millisecond) // a chance for a reader that does not wait for it
	c.expired.Store(false)
	return nil
}

func (c *expiring) Read(p []byte) (int, error) {
	if c.expired.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Conn.Read(p)
}

func TestAPacedReaderDoesNotMeetAnOldDeadline(t *testing.T) {
	o := small(t)
	o.Rate, o.Connections, o.Bytes = 1000, 1, 1
	dials := 0
	o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := load.Defaults().Dial(ctx, address)
		stale := &expiring{Conn: conn}
		stale.expired.Store(dials > 0) // the first is for the metadata
		dials++
		return stale, err
	}
	if _, err := measure(t.Context(), o); err != nil {
		t.Error(err)
	}
}
