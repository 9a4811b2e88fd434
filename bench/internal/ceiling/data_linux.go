package ceiling

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

const kib, sendfileBytes = 1 << 10, 32 << 10

type bareLog struct {
	fd      int
	size    atomic.Int64
	mapped  []byte
	pending [][]byte
	// dropped is how much has left the page cache. It belongs to whoever syncs the log.
	dropped int64
	// Batches are all alike, so an offset gives a position without an index.
	batchBytes, batchRecords int64
}

type bareConn struct {
	conn net.Conn
	raw  syscall.RawConn
	logs []*bareLog
	// journal, which all connections share, is nil unless the server syncs. own is for large batches.
	journal, own *committer

	produce  wire.ProduceRequest
	produced wire.ProduceResponse
	fetch    wire.FetchRequest
	fetched  wire.FetchResponse
	out      []byte
	parts    [][]byte
}

func (c *bareConn) serve() error {
	defer func() {
		if c.own != nil {
			c.own.stop()
		}
	}()
	const turnBytes, lookaheadBytes = 256 * kib, kib
	in := make([]byte, 4<<20)
	for held, frameBytes := 0, 0; ; {
		n, err := c.conn.Read(in[held:max(turnBytes, frameBytes+lookaheadBytes)])
		if err != nil {
			return err
		}
		rest := in[:held+n]
		for len(rest) >= 4 {
			frameBytes = 4 + int(binary.BigEndian.Uint32(rest))
			if len(rest) < frameBytes {
				break
			}
			if err := c.handle(rest[4:frameBytes]); err != nil {
				return err
			}
			rest = rest[frameBytes:]
		}
		if err := c.endTurn(); err != nil {
			return err
		}
		held += n
		if len(rest) < held {
			held = copy(in, rest)
		}
	}
}

func (c *bareConn) handle(frame []byte) error {
	header, body, err := wire.ReadHeader(frame, false)
	if err != nil {
		return err
	}
	start := len(c.out)
	c.out = wire.AppendResponseHeader(append(c.out, 0, 0, 0, 0), header.Key, header.CorrelationID, false)
	switch header.Key {
	case kmsg.Produce:
		err = c.serveProduce(header, body)
	case kmsg.Fetch:
		return c.serveFetch(header, body)
	case kmsg.Metadata:
		c.out = append(c.out, c.describe(header)...)
	case kmsg.ListOffsets:
		body, err = c.listOffsets(header, body)
		c.out = append(c.out, body...)
	default:
		err = fmt.Errorf("%s is not served", header.Key.Name())
	}
	binary.BigEndian.PutUint32(c.out[start:], uint32(len(c.out)-start-4))
	return err
}

func (c *bareConn) serveProduce(header wire.Header, body []byte) error {
	if err := c.produce.Decode(body, header.Version, math.MaxInt); err != nil {
		return err
	}
	c.produced.Partitions = c.produced.Partitions[:0]
	for _, p := range c.produce.Partitions {
		if err := batch.Batch(p.Records).CheckCRC(); err != nil {
			return err
		}
		log := c.logs[p.Index]
		if log.batchBytes == 0 {
			log.batchBytes, log.batchRecords = int64(len(p.Records)), int64(batch.Batch(p.Records).Count())
		}
		offset := (log.size.Load()/log.batchBytes + int64(len(log.pending))) * log.batchRecords
		batch.Batch(p.Records).SetBaseOffset(offset)
		log.pending = append(log.pending, p.Records)
		c.produced.Partitions = append(c.produced.Partitions, wire.ProduceResult{Partition: p.Partition, BaseOffset: offset})
	}
	c.out = c.produced.AppendTo(c.out, header.Version)
	return nil
}

func (c *bareConn) endTurn() (err error) {
	if len(c.out) == 0 {
		return nil
	}
	c.parts = c.parts[:0]
	for _, p := range c.produced.Partitions {
		log := c.logs[p.Index]
		n, err := unix.Pwritev(log.fd, log.pending, log.size.Load())
		if err != nil {
			return err
		}
		log.size.Add(int64(n))
		if c.journal != nil {
			c.parts = append(c.parts, log.pending...)
		}
		log.pending = log.pending[:0]
	}
	if len(c.parts) > 0 {
		err = c.replyOnceSynced(c.parts)
	} else {
		_, err = c.conn.Write(c.out)
	}
	c.out = c.out[:0]
	return err
}

func (c *bareConn) serveFetch(header wire.Header, body []byte) error {
	if err := c.fetch.Decode(body, header.Version, math.MaxInt); err != nil {
		return err
	}
	span := func(i int) (log *bareLog, from, to int64) {
		p := &c.fetch.Partitions[i]
		log = c.logs[p.Index]
		from = p.Offset / log.batchRecords * log.batchBytes
		return log, from, min(log.size.Load(), from+max(1, int64(p.MaxBytes)/log.batchBytes)*log.batchBytes)
	}
	c.fetched.Partitions, c.parts = c.fetched.Partitions[:0], c.parts[:0]
	total := 0
	for i, p := range c.fetch.Partitions {
		_, from, to := span(i)
		c.fetched.Partitions = append(c.fetched.Partitions, wire.FetchResult{FetchKey: p.FetchKey, RecordsLen: int(to - from)})
		total += int(to - from)
	}
	const headerRoom = 64 * kib // so that the parts below never move
	out, sent := slices.Grow(c.out, headerRoom), 0
	out = c.fetched.AppendTo(out, header.Version, func(dst []byte, i int) []byte {
		log, from, to := span(i)
		c.parts, sent = append(c.parts, dst[sent:], log.mapped[from:to]), len(dst)
		return dst
	})
	binary.BigEndian.PutUint32(out, uint32(len(out)-4+total))
	c.out, c.parts = out[:0], append(c.parts, out[sent:])
	if len(c.fetch.Partitions) == 1 && total >= sendfileBytes { // before Fetch v12, nothing follows the records
		log, from, _ := span(0)
		return c.sendFile(c.parts[0], log.fd, from, total)
	}
	parts := net.Buffers(c.parts)
	_, err := parts.WriteTo(c.conn)
	return err
}

func (c *bareConn) sendFile(head []byte, file int, position int64, size int) (err error) {
	writeErr := c.raw.Write(func(fd uintptr) bool {
		for err = nil; err == nil && size > 0; {
			var n int
			if len(head) > 0 {
				n, err = unix.SendmsgN(int(fd), head, nil, nil, unix.MSG_MORE)
				head = head[max(n, 0):]
			} else {
				n, err = unix.Sendfile(int(fd), file, &position, size)
				size -= max(n, 0)
			}
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return errors.Join(err, writeErr)
}
