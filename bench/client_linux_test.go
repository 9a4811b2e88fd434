package bench

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	connections      = 2
	producesInFlight = 5
	// A fetch of one partition takes whole batches up to this; of many, one batch from each.
	largeFetchBytes = mib
	clientTimeout   = 5 * time.Minute
)

// client is one connection, which has its own partitions and checks every reply.
type client struct {
	conn       net.Conn
	replies    *bufio.Reader
	frame      []byte
	first      int32
	partitions int
	records    batch.Batch
}

func dial(address string) (*client, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	return &client{conn: conn, replies: bufio.NewReader(conn)}, conn.SetDeadline(time.Now().Add(clientTimeout))
}

// eachClient runs work on all connections at once.
func eachClient(address string, s shape, work func(*client) error) error {
	var clients errgroup.Group
	for i := range connections {
		clients.Go(func() error {
			c, err := dial(address)
			if err != nil {
				return err
			}
			c.first, c.partitions, c.records = int32(i*s.partitions), s.partitions, s.batch()
			if err := work(c); err != nil {
				return err
			}
			return c.conn.Close()
		})
	}
	return clients.Wait()
}

func encode(dst []byte, req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(dst[:0], req, 0)
}

func (c *client) receive(into kmsg.Response) error {
	const headerBytes = 4 + 1
	prefix, err := c.replies.Peek(4)
	if err != nil {
		return err
	}
	size := 4 + int(binary.BigEndian.Uint32(prefix))
	c.frame = slices.Grow(c.frame[:0], size)[:size]
	if _, err := io.ReadFull(c.replies, c.frame); err != nil {
		return err
	}
	return into.ReadFrom(c.frame[4+headerBytes:])
}

func createTopic(address string, partitions int) error {
	c, err := dial(address)
	if err != nil {
		return err
	}
	req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: int32(clientTimeout.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: topic, NumPartitions: int32(partitions), ReplicationFactor: 1},
	}}
	resp := &kmsg.CreateTopicsResponse{Version: req.Version}
	if _, err := c.conn.Write(encode(nil, req)); err != nil {
		return err
	}
	if err := c.receive(resp); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.Topics[0].ErrorCode); err != nil {
		return err
	}
	return c.conn.Close()
}

// produce sends one batch to each of its partitions, that many times.
func (c *client) produce(batches int) error {
	data := kmsg.ProduceRequestTopic{Topic: topic}
	for i := range int32(c.partitions) {
		data.Partitions = append(data.Partitions, kmsg.ProduceRequestTopicPartition{Partition: c.first + i, Records: c.records})
	}
	req := &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: int32(clientTimeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{data}}
	frame, resp := encode(nil, req), &kmsg.ProduceResponse{Version: req.Version}
	for sent, acked := 0, 0; acked < batches; acked++ {
		for ; sent < min(batches, acked+producesInFlight); sent++ {
			if _, err := c.conn.Write(frame); err != nil {
				return err
			}
		}
		if err := c.receive(resp); err != nil {
			return err
		}
		for _, p := range resp.Topics[0].Partitions {
			if want := int64(acked) * int64(c.records.Count()); p.ErrorCode != 0 || p.BaseOffset != want {
				return fmt.Errorf("produce got error %d and offset %d, not offset %d", p.ErrorCode, p.BaseOffset, want)
			}
		}
	}
	return nil
}

// fetch reads the first batches of each of its partitions.
func (c *client) fetch(batches int) error {
	step := 1
	if c.partitions == 1 && len(c.records) >= sendfileBytes {
		step = largeFetchBytes / len(c.records)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.SessionEpoch = 12, 1, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: make([]kmsg.FetchRequestTopicPartition, c.partitions)}}
	var frame []byte
	resp := &kmsg.FetchResponse{Version: req.Version}
	for done := 0; done < batches; done += step {
		offset, size := int64(done)*int64(c.records.Count()), min(step, batches-done)*len(c.records)
		for i := range req.Topics[0].Partitions {
			p := &req.Topics[0].Partitions[i]
			p.Default()
			p.Partition, p.FetchOffset, p.PartitionMaxBytes = c.first+int32(i), offset, int32(size)
		}
		frame = encode(frame, req)
		if _, err := c.conn.Write(frame); err != nil {
			return err
		}
		if err := c.receive(resp); err != nil {
			return err
		}
		for _, p := range resp.Topics[0].Partitions {
			if p.ErrorCode != 0 || len(p.RecordBatches) != size || batch.Batch(p.RecordBatches).BaseOffset() != offset {
				return fmt.Errorf("fetch at offset %d got error %d and %d bytes, not %d", offset, p.ErrorCode, len(p.RecordBatches), size)
			}
		}
	}
	return nil
}
