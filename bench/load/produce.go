package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

// producer sends one batch to each of its partitions in every request.
type producer struct {
	*Run
	conn       *conn
	partitions []partition
	// share is what one request adds to the totals.
	share Totals
	// requests is how many it may send, and phase its place, from 0 to 1, in a round of all paced connections.
	requests int64
	phase    float64
	// sendTimes is nil unless a consumer follows.
	sendTimes *sendTimes

	frame []byte
	// batches lie within frame.
	batches    []batch.Batch
	producerID int64
	sent       int64

	reply kmsg.ProduceResponse
	// floors has the lowest offset that each partition's next batch can get.
	floors map[int32]int64
}

func (p *producer) encode(records batch.Batch, plainBytes int) error {
	count := int64(len(p.partitions))
	if size := count * int64(len(records)); size > maxFrameBytes {
		return fmt.Errorf("a request to %d partitions would have %d bytes; use more connections or smaller batches", count, size)
	}
	p.share = Totals{Requests: 1, Batches: count, Records: count * int64(records.Count()), Bytes: count * int64(plainBytes)}
	p.reply.Version, p.floors = produceVersion, map[int32]int64{}
	topic := kmsg.ProduceRequestTopic{Topic: p.options.Topic}
	for _, at := range p.partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: at.index, Records: records})
		p.floors[at.index] = at.end
	}
	p.frame = formatter.AppendRequest(nil, &kmsg.ProduceRequest{
		Version: produceVersion, Acks: int16(p.options.Acks), TimeoutMillis: int32(p.options.Patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{topic},
	}, 0)
	_, body, err := wire.ReadHeader(p.frame[4:], false)
	if err != nil {
		return err
	}
	var placed wire.ProduceRequest
	err = placed.Decode(body, produceVersion, math.MaxInt)
	for _, at := range placed.Partitions {
		p.batches = append(p.batches, at.Records)
	}
	return err
}

// number gives the batches their next sequence number, which is the same for all.
func (p *producer) number() {
	const crcPosition, producerIDPosition, epochPosition, sequencePosition = 17, 43, 51, 53
	first := p.batches[0]
	binary.BigEndian.PutUint64(first[producerIDPosition:], uint64(p.producerID))
	binary.BigEndian.PutUint16(first[epochPosition:], 0)
	binary.BigEndian.PutUint32(first[sequencePosition:], uint32(p.sent*int64(first.Count()))&math.MaxInt32)
	binary.BigEndian.PutUint32(first[crcPosition:], first.ExtendCRC(0, first, 0))
	for _, other := range p.batches[1:] {
		copy(other, first[:batch.HeaderSize])
	}
}

func (p *producer) run(ctx context.Context) error {
	if p.sendTimes != nil {
		defer p.sendTimes.end()
	}
	if p.options.Rate > 0 {
		return p.paced(ctx)
	}
	return p.flatOut()
}

func (p *producer) goesOn(due time.Time) bool { return p.sent < p.requests && !p.over(due) }

func (p *producer) flatOut() error {
	var unanswered []time.Time
	for {
		now := time.Now()
		if err := p.conn.keepAlive(now); err != nil {
			return err
		}
		switch {
		case len(unanswered) < p.options.InFlight && p.goesOn(now):
			if err := p.send(now); err != nil {
				return err
			}
			if p.options.Acks != 0 {
				unanswered = append(unanswered, now)
			}
		case len(unanswered) == 0:
			return nil
		default:
			if err := p.acknowledge(unanswered[0]); err != nil {
				return err
			}
			unanswered = slices.Delete(unanswered, 0, 1)
		}
	}
}

// paced times each request from when it was due, so that a stall counts against all that it held up.
func (p *producer) paced(ctx context.Context) error {
	interval := float64(len(p.producers)) / p.options.Rate * float64(time.Second)
	// One more request is held by the reader.
	unanswered := make(chan time.Time, p.options.InFlight-1)
	reader, ctx := errgroup.WithContext(ctx)
	reader.Go(func() error {
		for due := range unanswered {
			if err := p.acknowledge(due); err != nil {
				_ = p.conn.Close() // frees a writer that is stuck
				return err
			}
		}
		return nil
	})
	var err error
	for err == nil && ctx.Err() == nil {
		due := p.began.Add(time.Duration((float64(p.sent) + p.phase) * interval))
		if !p.goesOn(due) || !p.sleepUntil(ctx, due) {
			break
		}
		// The reader starts at once, and the last deadline may have passed during the sleep.
		if err = p.keepPace(time.Now()); err != nil {
			_ = p.conn.Close() // frees the reader
			break
		}
		if p.options.Acks != 0 {
			select {
			case unanswered <- due:
			case <-ctx.Done():
				continue
			}
		}
		if err = p.send(due); err != nil {
			_ = p.conn.Close() // frees the reader
		}
	}
	close(unanswered)
	if readErr := reader.Wait(); err == nil || isClosed(err) {
		return readErr
	}
	return err
}

// keepPace ends a run that could take for ever to send what was due in its time.
func (p *producer) keepPace(now time.Time) error {
	if limit := p.options.Duration; limit > 0 && now.Sub(p.began)-limit > p.options.Patience {
		return fmt.Errorf("it is more than %v behind; use a lower rate", p.options.Patience)
	}
	return p.conn.keepAlive(now)
}

// sleepUntil sleeps in the kernel, because the runtime's timers wake up to a millisecond late.
func (p *producer) sleepUntil(ctx context.Context, due time.Time) (goOn bool) {
	for wait := time.Until(due); wait > 0; wait = time.Until(due) {
		if ctx.Err() != nil || p.stopped.Load() {
			return false
		}
		if wait > 5*time.Millisecond {
			time.Sleep(min(wait-3*time.Millisecond, 100*time.Millisecond))
			continue
		}
		timeout := unix.NsecToTimeval(wait.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // waking early does no harm
	}
	return true
}

func (p *producer) send(due time.Time) error {
	if p.options.Idempotent {
		p.number()
	}
	if p.sendTimes != nil {
		p.sendTimes.add(due)
	}
	p.sent++
	if p.options.Acks == 0 {
		p.meter.count(p.share, time.Time{})
	}
	return p.conn.send(p.frame)
}

func (p *producer) acknowledge(due time.Time) error {
	if err := p.conn.receive(&p.reply); err != nil {
		return err
	}
	if len(p.reply.Topics) != 1 || p.reply.Topics[0].Topic != p.options.Topic || len(p.reply.Topics[0].Partitions) != len(p.partitions) {
		return fmt.Errorf("a reply does not cover the request's %d partitions", len(p.partitions))
	}
	for i := range p.reply.Topics[0].Partitions {
		got := &p.reply.Topics[0].Partitions[i]
		if got.ErrorCode != 0 {
			return fmt.Errorf("partition %d: %w", got.Partition, kerr.ErrorForCode(got.ErrorCode))
		}
		floor, asked := p.floors[got.Partition]
		if !asked {
			return fmt.Errorf("partition %d: it was not written to", got.Partition)
		}
		if got.BaseOffset < floor {
			return fmt.Errorf("partition %d took a batch at offset %d, after reaching %d", got.Partition, got.BaseOffset, floor)
		}
		p.floors[got.Partition] = got.BaseOffset + p.share.Records/p.share.Batches
	}
	p.meter.count(p.share, due)
	return nil
}
