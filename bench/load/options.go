// Package load generates load for any Kafka broker from 2.3 on, and checks every reply.
//
// It is made to cost less than the broker that it measures: a connection sends one ready-made frame again and again,
// and no record is decoded. So it retries nothing. An error, a change of leader included, ends the run.
package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Mode is what a run does.
type Mode string

const (
	// Produce writes batches.
	Produce Mode = "produce"
	// Fetch reads what the topic holds, and starts again at the end.
	Fetch Mode = "fetch"
	// EndToEnd writes batches, and reads each on a second connection.
	EndToEnd Mode = "end-to-end"
)

// Options describe a run. Start from [Defaults].
type Options struct {
	// Brokers are tried in turn for the cluster's metadata.
	Brokers []string
	// Dial returns a connection that is ready for requests: after TLS and SASL, if there are any.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	Mode Mode

	Topic string
	// Partitions, Replicas and TopicSettings apply if the topic has to be created.
	Partitions, Replicas int
	TopicSettings        map[string]string

	// Connections share out the partitions, and a request names all that its connection has.
	// A connection whose partitions have several leaders becomes one to each.
	Connections int
	// InFlight is how many produce requests a connection leaves unanswered.
	InFlight int
	// A batch has as many values of RecordBytes as fit in BatchBytes before compression, and at least one.
	RecordBytes, BatchBytes int
	Codec                   batch.Codec
	// Acks is 0, 1, or -1 for all.
	Acks       int
	Idempotent bool
	// FetchBytes is what a fetch asks of each partition.
	FetchBytes int

	// Rate is the produce requests per second of all connections together, or 0 for flat out.
	Rate float64
	// The run ends after Duration or after Bytes, whichever comes first. 0 is no limit.
	Duration time.Duration
	Bytes    int64
	// Patience is how long a broker may keep the run waiting.
	Patience time.Duration
}

// Defaults returns ten seconds of producing flat out, to a broker on this machine.
func Defaults() Options {
	return Options{
		Brokers: []string{config.LocalAddress},
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		Mode: Produce, Topic: "millrace-bench", Partitions: 2, Replicas: 1, Connections: 2, InFlight: 5,
		RecordBytes: 100, BatchBytes: 16 << 10, Acks: -1, FetchBytes: 1 << 20, Duration: 10 * time.Second, Patience: time.Minute,
	}
}

const (
	maxFrameBytes = 100 << 20
	// maxHeldBytes bounds the ready-made frames of all connections together.
	maxHeldBytes     = 2 << 30
	minRate, maxRate = 0.001, 1e8
	// maxIdempotentInFlight is how many of a producer's batches a broker remembers.
	maxIdempotentInFlight = 5
	clientID              = "millrace-bench"
)

// Check says what is wrong with the options, if anything.
func (o *Options) Check() error {
	for _, n := range []struct {
		name               string
		value, least, most int
	}{
		{"partitions", o.Partitions, 1, 1_000_000}, {"replicas", o.Replicas, 1, 1000}, {"connections", o.Connections, 1, 100_000},
		{"requests in flight", o.InFlight, 1, 1000}, {"acks", o.Acks, -1, 1}, {"record size", o.RecordBytes, 0, maxFrameBytes},
		{"batch size", o.BatchBytes, 0, maxFrameBytes}, {"fetch size", o.FetchBytes, 1, maxFrameBytes / 2},
	} {
		if n.value < n.least || n.value > n.most {
			return fmt.Errorf("%s must be from %d to %d, not %d", n.name, n.least, n.most, n.value)
		}
	}
	switch {
	case o.Mode != Produce && o.Mode != Fetch && o.Mode != EndToEnd:
		return fmt.Errorf("the mode must be %s, %s or %s, not %q", Produce, Fetch, EndToEnd, o.Mode)
	case len(o.Brokers) == 0:
		return errors.New("no broker is named")
	case o.Duration < 0 || o.Bytes < 0 || o.Duration == 0 && o.Bytes == 0:
		return errors.New("a run needs a duration or a size above 0")
	case o.Rate != 0 && (o.Mode == Fetch || !(o.Rate >= minRate && o.Rate <= maxRate)):
		return fmt.Errorf("a rate paces produce requests, and must be from %v to %.0f", minRate, maxRate)
	case o.Idempotent && (o.Acks != -1 || o.InFlight > maxIdempotentInFlight):
		return fmt.Errorf("idempotence needs acks from all, and at most %d requests in flight", maxIdempotentInFlight)
	}
	return nil
}

// Batch returns the batch that a run sends, and its size before compression. Its values look like JSON events, so that
// codecs have ordinary work, and are the same every time.
func (o *Options) Batch() (b batch.Batch, plainBytes int) {
	const recordOverhead = 10
	builder := batch.Builder{Codec: o.Codec}
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now().UnixMilli()
	var value []byte
	for builder.Count() == 0 || builder.Size()+o.RecordBytes+recordOverhead <= o.BatchBytes {
		for value = value[:0]; len(value) <= o.RecordBytes; {
			value = fmt.Appendf(value, `{"id":%d,"user":"u%d","event":"view","page":"/p/%d","session":"%x"}`,
				builder.Count(), random.IntN(1e5), random.IntN(1e3), random.Uint64())
		}
		builder.Add(now, nil, value[:o.RecordBytes])
	}
	plainBytes = builder.Size()
	return builder.Build(), plainBytes
}
