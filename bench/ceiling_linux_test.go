package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

// The ceiling is the least that a broker must do. It reads frames, checks each
// batch's CRC, appends what arrived together with one pwritev into reserved
// space, and serves by sendfile or from a mapping. It walks no records, keeps
// no index, starts no write-back, and takes no lock: a partition has one client.

const sendfileBytes = 32 * kib

type bareLog struct {
	fd      int
	size    int64
	mapped  []byte
	pending [][]byte
}

type bareConn struct {
	conn net.Conn
	raw  syscall.RawConn
	logs []*bareLog
	// Batches are all alike, so an offset gives a position without an index.
	batchBytes, batchRecords int64

	produce  wire.ProduceRequest
	produced wire.ProduceResponse
	fetch    wire.FetchRequest
	fetched  wire.FetchResponse
	out      []byte
	parts    [][]byte
}

func startCeiling(dir string, s shape) (address string, err error) {
	logs := make([]*bareLog, connections*s.partitions)
	for i := range logs {
		if logs[i], err = openBareLog(filepath.Join(dir, fmt.Sprint(i)), 2*roundBytes/len(logs)); err != nil {
			return "", err
		}
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	sample := s.batch()
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			raw, _ := conn.SyscallConn()
			c := &bareConn{conn: conn, raw: raw, logs: logs, batchBytes: int64(len(sample)), batchRecords: int64(sample.Count())}
			go func() { _ = errors.Join(c.serve(), conn.Close()) }() // the client reports a connection that ends early
		}
	}()
	return listener.Addr().String(), nil
}

func openBareLog(path string, capacity int) (*bareLog, error) {
	fd, err := unix.Open(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	_ = unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, int64(capacity)) // not every file system can
	mapped, err := unix.Mmap(fd, 0, capacity, unix.PROT_READ, unix.MAP_SHARED)
	return &bareLog{fd: fd, mapped: mapped}, err
}

func (c *bareConn) serve() error {
	const turnBytes, lookaheadBytes = 256 * kib, kib
	in := make([]byte, 4*mib)
	for held, frameBytes := 0, 0; ; {
		n, err := c.conn.Read(in[held:max(turnBytes, frameBytes+lookaheadBytes)])
		if err != nil {
			return err
		}
		rest := in[:held+n]
		for len(rest) >= 4 {
			if frameBytes = 4 + int(binary.BigEndian.Uint32(rest)); len(rest) < frameBytes {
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
		if held += n; len(rest) < held {
			held = copy(in, rest)
		}
	}
}

func (c *bareConn) handle(frame []byte) error {
	header, body, err := wire.ReadHeader(frame, true)
	if err != nil {
		return err
	}
	if header.Key == kmsg.Fetch {
		return c.serveFetch(header, body)
	}
	if err := c.produce.Decode(body, header.Version, math.MaxInt); err != nil {
		return err
	}
	c.produced.Partitions = c.produced.Partitions[:0]
	for _, p := range c.produce.Partitions {
		if err := batch.Batch(p.Records).CheckCRC(); err != nil {
			return err
		}
		log := c.logs[p.Index]
		offset := (log.size/c.batchBytes + int64(len(log.pending))) * c.batchRecords
		batch.Batch(p.Records).SetBaseOffset(offset)
		log.pending = append(log.pending, p.Records)
		c.produced.Partitions = append(c.produced.Partitions, wire.ProduceResult{Topic: topic, Index: p.Index, BaseOffset: offset})
	}
	start := len(c.out)
	c.out = c.produced.AppendTo(wire.AppendResponseHeader(append(c.out, 0, 0, 0, 0), header.Key, header.CorrelationID, true), header.Version)
	binary.BigEndian.PutUint32(c.out[start:], uint32(len(c.out)-start-4))
	return nil
}

func (c *bareConn) endTurn() error {
	if len(c.out) == 0 {
		return nil
	}
	for _, p := range c.produced.Partitions {
		log := c.logs[p.Index]
		n, err := unix.Pwritev(log.fd, log.pending, log.size)
		if err != nil {
			return err
		}
		log.size, log.pending = log.size+int64(n), log.pending[:0]
	}
	_, err := c.conn.Write(c.out)
	c.out = c.out[:0]
	return err
}

func (c *bareConn) serveFetch(header wire.Header, body []byte) error {
	if err := c.fetch.Decode(body, header.Version, math.MaxInt); err != nil {
		return err
	}
	span := func(i int) (log *bareLog, from, to int64) {
		p := &c.fetch.Partitions[i]
		log, from = c.logs[p.Index], p.Offset/c.batchRecords*c.batchBytes
		return log, from, min(log.size, from+int64(p.MaxBytes))
	}
	c.fetched.Partitions, c.parts = c.fetched.Partitions[:0], c.parts[:0]
	total := 0
	for i, p := range c.fetch.Partitions {
		_, from, to := span(i)
		c.fetched.Partitions = append(c.fetched.Partitions, wire.FetchResult{FetchKey: p.FetchKey, RecordsLen: int(to - from)})
		total += int(to - from)
	}
	const headerRoom = 64 * kib // so that the parts below never move
	out, sent := wire.AppendResponseHeader(append(slices.Grow(c.out, headerRoom), 0, 0, 0, 0), header.Key, header.CorrelationID, true), 0
	out = c.fetched.AppendTo(out, header.Version, func(dst []byte, i int) []byte {
		log, from, to := span(i)
		c.parts, sent = append(c.parts, dst[sent:], log.mapped[from:to]), len(dst)
		return dst
	})
	binary.BigEndian.PutUint32(out, uint32(len(out)-4+total))
	c.out, c.parts = out[:0], append(c.parts, out[sent:])
	if len(c.fetch.Partitions) == 1 && total >= sendfileBytes {
		log, from, _ := span(0)
		return c.sendFile(c.parts[0], log.fd, from, total, c.parts[2])
	}
	parts := net.Buffers(c.parts)
	_, err := parts.WriteTo(c.conn)
	return err
}

func (c *bareConn) sendFile(head []byte, file int, position int64, size int, tail []byte) (err error) {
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
	if err == nil && writeErr == nil {
		_, err = c.conn.Write(tail)
	}
	return errors.Join(err, writeErr)
}
