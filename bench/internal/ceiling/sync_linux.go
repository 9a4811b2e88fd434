package ceiling

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// maxJournaledBatch is the largest that is written twice to save a sync of its own log.
	maxJournaledBatch = 64 * kib
	blockBytes        = 4 * kib
	// journalHalf is the most that one write to the journal can have.
	journalHalf = 32 << 20
	// cachedBytes is the tail of a synced log that stays in the page cache.
	cachedBytes = 32 << 20
)

// group is the replies that wait for one sync, and what they need in the journal.
type group struct {
	records []byte
	replies []byte
	ends    []replyEnd
}

// replyEnd is where a connection's part of the replies ends.
type replyEnd struct {
	conn     net.Conn
	position int
}

// committer syncs for all replies that have gathered and then sends them, while connections go on reading.
type committer struct {
	wake chan struct{}

	mu      sync.Mutex // guards waiting
	waiting group
}

// startCommitter gives sync the records of each group, in memory that is aligned for direct I/O.
func startCommitter(recordsRoom int, sync func(records []byte) error) (*committer, error) {
	c, spare := &committer{wake: make(chan struct{}, 1)}, group{}
	if recordsRoom > 0 {
		memory, err := alignedMemory(2 * recordsRoom)
		if err != nil {
			return nil, err
		}
		c.waiting.records, spare.records = memory[:0:recordsRoom], memory[recordsRoom:recordsRoom]
	}
	go c.run(spare, sync)
	return c, nil
}

func alignedMemory(bytes int) ([]byte, error) {
	return unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
}

func (c *committer) add(conn net.Conn, replies []byte, records [][]byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := &c.waiting
	for _, r := range records {
		if len(g.records)+len(r) > cap(g.records) {
			return errors.New("more is in flight than the journal holds")
		}
		g.records = append(g.records, r...)
	}
	g.replies = append(g.replies, replies...)
	g.ends = append(g.ends, replyEnd{conn, len(g.replies)})
	select {
	case c.wake <- struct{}{}:
	default:
	}
	return nil
}

func (c *committer) run(g group, sync func(records []byte) error) {
	for range c.wake {
		c.mu.Lock()
		g, c.waiting = c.waiting, group{g.records[:0], g.replies[:0], g.ends[:0]}
		c.mu.Unlock()
		if len(g.ends) == 0 {
			continue
		}
		if err := sync(g.records); err != nil {
			log.Fatal("syncing: ", err)
		}
		sent := 0
		for i, end := range g.ends {
			if i+1 < len(g.ends) && g.ends[i+1].conn == end.conn {
				continue
			}
			_, _ = end.conn.Write(g.replies[sent:end.position]) // the client reports a reply that is missing
			sent = end.position
		}
	}
}

func (c *committer) stop() { close(c.wake) }

// journal is one file that is overwritten, half by half. A half is used again only once the logs have its records on disk.
type journal struct {
	fd             int
	logs           []*bareLog
	half, position int
	// syncing frees the other half.
	syncing errgroup.Group
}

// openJournal writes the whole file, so that later writes change no metadata.
func openJournal(path string, logs []*bareLog) (*journal, error) {
	const flags = os.O_CREATE | os.O_WRONLY
	fd, err := unix.Open(path, flags|unix.O_DIRECT, 0o600)
	if errors.Is(err, unix.EINVAL) { // not every file system can
		fd, err = unix.Open(path, flags, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", path, err)
	}
	zeros, err := alignedMemory(2 * journalHalf)
	if err != nil {
		return nil, err
	}
	j := &journal{fd: fd, logs: logs}
	return j, errors.Join(j.writeAt(zeros, 0), unix.Munmap(zeros))
}

func (j *journal) write(records []byte) error {
	blocks := records[:(len(records)+blockBytes-1)/blockBytes*blockBytes]
	if j.position+len(blocks) > journalHalf {
		if err := j.syncing.Wait(); err != nil {
			return err
		}
		j.syncing.Go(func() error { return syncLogs(j.logs) })
		j.half, j.position = 1-j.half, 0
	}
	at := j.half*journalHalf + j.position
	j.position += len(blocks)
	return j.writeAt(blocks, at)
}

func (j *journal) writeAt(blocks []byte, position int) error {
	n, err := unix.Pwritev2(j.fd, [][]byte{blocks}, int64(position), unix.RWF_DSYNC)
	if err == nil && n < len(blocks) {
		err = fmt.Errorf("the journal took %d of %d bytes", n, len(blocks))
	}
	return err
}

// syncLogs syncs several at a time, and drops old pages, as fresh ones cost more than those just freed.
func syncLogs(logs []*bareLog) error {
	if len(logs) == 1 {
		return logs[0].sync()
	}
	var syncs errgroup.Group
	syncs.SetLimit(16)
	for _, log := range logs {
		syncs.Go(log.sync)
	}
	return syncs.Wait()
}

func (l *bareLog) sync() error {
	const step = cachedBytes / 4
	old := (l.size.Load() - cachedBytes) / step * step
	if err := unix.Fdatasync(l.fd); err != nil || old <= l.dropped {
		return err
	}
	from := l.dropped
	l.dropped = old
	return unix.Fadvise(l.fd, from, old-from, unix.FADV_DONTNEED)
}

// replyOnceSynced sends a turn's replies when its records, which are in the logs, are on disk.
// Batches are all alike, so a connection keeps to one committer, and its replies stay in order.
func (c *bareConn) replyOnceSynced(records [][]byte) (err error) {
	if len(records[0]) <= maxJournaledBatch {
		return c.journal.add(c.conn, c.out, records)
	}
	if c.own == nil {
		var logs []*bareLog
		for _, p := range c.produced.Partitions {
			logs = append(logs, c.logs[p.Index])
		}
		if c.own, err = startCommitter(0, func([]byte) error { return syncLogs(logs) }); err != nil {
			return err
		}
	}
	return c.own.add(c.conn, c.out, nil)
}
