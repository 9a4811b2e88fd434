//go:build integration

package abuse

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// abusers are connections that stay open, and the goroutines that write to them, until they leave.
type abusers struct {
	mu      sync.Mutex // guards conns
	conns   []net.Conn
	writers sync.WaitGroup
}

func (a *abusers) leave() {
	a.mu.Lock()
	for _, conn := range a.conns {
		_ = conn.Close() // it may be closed already
	}
	a.conns = nil
	a.mu.Unlock()
	a.writers.Wait()
}

// dial opens a connection that ends with a reset, so that thousands leave no ports in TIME_WAIT.
func (r *rig) dial(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Addr())
	if err != nil {
		return nil, err
	}
	r.abusers.mu.Lock()
	defer r.abusers.mu.Unlock()
	r.abusers.conns = append(r.abusers.conns, conn)
	return conn, conn.(*net.TCPConn).SetLinger(0)
}

// occupy opens connections that each send data, for as long as the broker takes it, and read nothing.
func (r *rig) occupy(count int, data []byte) (conns []net.Conn) {
	r.t.Helper()
	for range count {
		conn, err := r.dial(r.t.Context())
		harness.Check(r.t, err)
		if conns = append(conns, conn); len(data) > 0 {
			r.abusers.writers.Go(func() { _, _ = conn.Write(data) }) // the broker may well hang up
		}
	}
	return conns
}

func (r *rig) connect() *wire.Client {
	return wire.NewClient(wire.ClientOptions{Dial: r.dial, ClientID: "abuser", Timeout: harness.Patience})
}

// flood calls do with each number below count, from several connections at once.
func (r *rig) flood(connections, count int, do func(conn *wire.Client, n int) error) {
	r.t.Helper()
	var workers errgroup.Group
	for first := range connections {
		workers.Go(func() (err error) {
			conn := r.connect()
			for n := first; n < count && err == nil; n += connections {
				err = do(conn, n)
			}
			return err
		})
	}
	harness.Check(r.t, workers.Wait())
}

func framed(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }

// unfinishedProduce is all but the last byte of a Produce request of the given size.
func unfinishedProduce(size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(size)), make([]byte, size-1)...)
}

func batchOf(builder batch.Builder, value []byte) []byte {
	builder.Add(time.Now().UnixMilli(), nil, value)
	return builder.Build()
}

// produceRequest brings each of batches to the partition that partitionOf gives for its index.
func produceRequest(topic string, partitionOf func(int) int, batches ...[]byte) *kmsg.ProduceRequest {
	partitions := make([]kmsg.ProduceRequestTopicPartition, len(batches))
	for i, records := range batches {
		partitions[i].Partition, partitions[i].Records = int32(partitionOf(i)), records
	}
	return &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: partitions}}}
}

func allToFirst(int) int { return 0 }

func oneToEach(i int) int { return i }

// fetchRequest reads the first partitions of a topic from their start, without a session.
func fetchRequest(version int16, topic string, partitions int, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxWaitMillis, req.SessionEpoch = version, 1, int32(wait.Milliseconds()), -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: make([]kmsg.FetchRequestTopicPartition, partitions)}}
	for i := range partitions {
		p := &req.Topics[0].Partitions[i]
		p.Default()
		p.Partition, p.PartitionMaxBytes = int32(i), 16<<20
	}
	return req
}
