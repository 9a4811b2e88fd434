package recordcmd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// refusals holds the latest error with which a broker has answered each partition's batches, until one is accepted.
// kgo retries most errors in silence, and drops the broker's message from the rest, so they are read off the connections.
type refusals struct {
	mu          sync.Mutex
	byPartition map[int32]error
}

func (r *refusals) note(resp *kmsg.ProduceResponse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, topic := range resp.Topics { // there is only one
		for _, answer := range topic.Partitions {
			if err := client.RefusalOf(answer.ErrorCode, answer.ErrorMessage); err != nil {
				r.byPartition[answer.Partition] = err
			} else {
				delete(r.byPartition, answer.Partition)
			}
		}
	}
}

func (r *refusals) latest() map[int32]error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.byPartition)
}

// firstFew joins the errors of the lowest partitions, and counts the rest.
func firstFew(byPartition map[int32]error) error {
	const shown = 3
	var errs []error
	for _, index := range slices.Sorted(maps.Keys(byPartition)) {
		errs = append(errs, byPartition[index])
	}
	if len(errs) > shown {
		errs = append(errs[:shown], fmt.Errorf("and %d more", len(errs)-shown))
	}
	return errors.Join(errs...)
}

func (r *refusals) watch(conn net.Conn) net.Conn { return &watchedConn{Conn: conn, refusals: r} }

// watchedConn decodes the produce responses that pass. kgo writes a request in one call, and waits for all
// answers on a connection before it sends a request of another kind.
type watchedConn struct {
	net.Conn
	refusals *refusals

	mu        sync.Mutex
	producing bool
	version   int16
	unread    []byte // the start of a response; kgo closes the connection if one is too large
}

func (c *watchedConn) Write(request []byte) (int, error) {
	header := kbin.Reader{Src: request}
	_, key, version := header.Int32(), header.Int16(), header.Int16()
	c.mu.Lock()
	c.producing, c.version = header.Ok() && key == kmsg.Produce.Int16(), version
	c.mu.Unlock()
	return c.Conn.Write(request)
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.took(p[:n])
	return n, err
}

func (c *watchedConn) took(data []byte) {
	const sizeBytes = 4
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.producing {
		return
	}
	c.unread = append(c.unread, data...)
	for len(c.unread) >= sizeBytes {
		end := sizeBytes + int64(binary.BigEndian.Uint32(c.unread))
		if int64(len(c.unread)) < end {
			return
		}
		c.decode(c.unread[sizeBytes:end])
		c.unread = c.unread[end:]
	}
}

// decode leaves it to kgo to complain of a malformed response.
func (c *watchedConn) decode(frame []byte) {
	resp := kmsg.ProduceResponse{Version: c.version}
	r := kbin.Reader{Src: frame}
	r.Int32() // the correlation id
	if resp.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if r.Ok() && resp.ReadFrom(r.Src) == nil {
		c.refusals.note(&resp)
	}
}
