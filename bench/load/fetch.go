package load

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// consumer names all its partitions in every request, and has no fetch session.
type consumer struct {
	*Run
	conn    *conn
	request *kmsg.FetchRequest
	cursors map[int32]*cursor
	frame   []byte
	reply   kmsg.FetchResponse
}

type cursor struct {
	partition
	// offset lies within the request.
	offset *int64
	// batches counts those read.
	batches int64
}

func newConsumer(r *Run, c *conn, partitions []partition) *consumer {
	const longPoll = 100 * time.Millisecond
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.MaxWaitMillis = fetchVersion, 1, maxFrameBytes/2, int32(longPoll.Milliseconds())
	req.SessionEpoch = -1
	wanted, cursors := make([]kmsg.FetchRequestTopicPartition, len(partitions)), map[int32]*cursor{}
	for i, p := range partitions {
		wanted[i].Default()
		wanted[i].Partition, wanted[i].FetchOffset, wanted[i].PartitionMaxBytes = p.index, p.start, int32(r.options.FetchBytes)
		if r.options.Mode == EndToEnd {
			wanted[i].FetchOffset = p.end
		}
		cursors[p.index] = &cursor{partition: p, offset: &wanted[i].FetchOffset}
	}
	req.Topics = []kmsg.FetchRequestTopic{{Topic: r.options.Topic, Partitions: wanted}}
	return &consumer{Run: r, conn: c, request: req, cursors: cursors, reply: kmsg.FetchResponse{Version: fetchVersion}}
}

// fetch makes one request, and calls visit with each whole batch before moving past it.
func (c *consumer) fetch(now time.Time, visit func(*cursor, batch.Batch) error) error {
	c.frame = formatter.AppendRequest(c.frame[:0], c.request, 0)
	if err := errors.Join(c.conn.keepAlive(now), c.conn.send(c.frame)); err != nil {
		return err
	}
	if err := c.conn.receive(&c.reply); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(c.reply.ErrorCode); err != nil {
		return err
	}
	for _, topic := range c.reply.Topics {
		if topic.Topic != c.options.Topic {
			return fmt.Errorf("a reply is about the topic %q", topic.Topic)
		}
		for i := range topic.Partitions {
			if err := c.read(&topic.Partitions[i], visit); err != nil {
				return fmt.Errorf("partition %d: %w", topic.Partitions[i].Partition, err)
			}
		}
	}
	return nil
}

func (c *consumer) read(got *kmsg.FetchResponseTopicPartition, visit func(*cursor, batch.Batch) error) error {
	at := c.cursors[got.Partition]
	if at == nil {
		return errors.New("it was not asked for")
	}
	if got.ErrorCode != 0 {
		return kerr.ErrorForCode(got.ErrorCode)
	}
	for data := got.RecordBatches; len(data) > 0; at.batches++ {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrPartial) {
			break
		}
		if err == nil {
			err = b.CheckCRC()
		}
		if err == nil && b.LastOffset() < *at.offset {
			err = fmt.Errorf("got a batch that ends at %d", b.LastOffset())
		}
		if err == nil {
			err = visit(at, b)
		}
		if err != nil {
			return fmt.Errorf("at offset %d: %w", *at.offset, err)
		}
		data, *at.offset = rest, b.LastOffset()+1
	}
	return nil
}

// reread goes round and round what the partitions held before the run.
func (c *consumer) reread(maxBytes int64) error {
	var got Totals
	heard := time.Now()
	count := func(_ *cursor, b batch.Batch) error {
		got.add(Totals{Batches: 1, Records: int64(b.Count()), Bytes: int64(len(b))})
		return nil
	}
	for now, read := time.Now(), int64(0); read < maxBytes && !c.over(now); now, read = time.Now(), read+got.Bytes {
		got = Totals{Requests: 1}
		if err := c.fetch(now, count); err != nil {
			return err
		}
		if got.Batches > 0 {
			heard = now
		} else if now.Sub(heard) > c.options.Patience {
			return fmt.Errorf("no whole batch has come for %v", c.options.Patience)
		}
		c.meter.count(got, now)
		for _, at := range c.cursors {
			if *at.offset >= at.end {
				*at.offset = at.start
			}
		}
	}
	return nil
}

// follow reads each batch of a producer, at the offset where it must be.
func (c *consumer) follow(sent *sendTimes) error {
	heard := time.Now()
	arrive := func(at *cursor, b batch.Batch) error {
		due, known := sent.at(at.batches)
		if !known || b.BaseOffset() != *at.offset {
			return fmt.Errorf("got a batch at %d that this run did not send there", b.BaseOffset())
		}
		heard = c.meter.deliver(due)
		return nil
	}
	for {
		slowest := int64(-1)
		for _, at := range c.cursors {
			if slowest < 0 || at.batches < slowest {
				slowest = at.batches
			}
		}
		pending, ended := sent.forgetBefore(slowest)
		now := time.Now()
		switch {
		case pending == 0 && ended:
			return nil
		case pending == 0:
			heard = now
		case now.Sub(heard) > c.options.Patience:
			return fmt.Errorf("%d batches were sent and never arrived", pending)
		}
		if err := c.fetch(now, arrive); err != nil {
			return err
		}
	}
}

// sendTimes tells a consumer when each request of its producer was due.
type sendTimes struct {
	mu    sync.Mutex // guards the fields below
	first int64      // the number of the request at due[0]
	due   []time.Time
	ended bool
}

func (d *sendTimes) add(due time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = append(d.due, due)
}

func (d *sendTimes) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = true
}

func (d *sendTimes) at(request int64) (due time.Time, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := request - d.first; i < int64(len(d.due)) {
		return d.due[i], true
	}
	return due, false
}

func (d *sendTimes) forgetBefore(request int64) (pending int, ended bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due, d.first = d.due[request-d.first:], request
	return len(d.due), d.ended
}
