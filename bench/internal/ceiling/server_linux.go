package ceiling

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/wire"
)

// Options describe a server.
type Options struct {
	Address, Dir string
	// All the partitions together have room for Capacity bytes.
	Partitions, Capacity int
	// Sync has it acknowledge only what is on disk.
	Sync bool
}

// Start serves one topic, under any name, until the process ends.
func Start(o Options) (listening string, err error) {
	logs := make([]*bareLog, o.Partitions)
	for i := range logs {
		if logs[i], err = openLog(filepath.Join(o.Dir, fmt.Sprint(i)), o.Capacity/o.Partitions); err != nil {
			return "", err
		}
	}
	var shared *committer
	if o.Sync {
		j, err := openJournal(filepath.Join(o.Dir, "journal"), logs)
		if err != nil {
			return "", err
		}
		if shared, err = startCommitter(journalHalf, j.write); err != nil {
			return "", err
		}
		if err := (vfs.OS{}).SyncDir(o.Dir); err != nil {
			return "", err
		}
	}
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return "", err
	}
	go func() {
		for {
			conn, err := listener.(*net.TCPListener).AcceptTCP()
			if err != nil {
				return
			}
			raw, _ := conn.SyscallConn()
			c := &bareConn{conn: conn, raw: raw, logs: logs, journal: shared}
			go func() { _ = errors.Join(c.serve(), conn.Close()) }() // the client reports a connection that ends early
		}
	}()
	return listener.Addr().String(), nil
}

func openLog(path string, capacity int) (*bareLog, error) {
	fd, err := unix.Open(path, os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", path, err)
	}
	_ = unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, int64(capacity)) // not every file system can
	mapped, err := unix.Mmap(fd, 0, capacity, unix.PROT_READ, unix.MAP_SHARED)
	return &bareLog{fd: fd, mapped: mapped}, err
}

func (c *bareConn) describe(header wire.Header) []byte {
	self := c.conn.LocalAddr().(*net.TCPAddr)
	topic := kmsg.MetadataResponseTopic{Topic: new("")}
	for i := range c.logs {
		topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(i)})
	}
	return (&kmsg.MetadataResponse{
		Version: header.Version, Topics: []kmsg.MetadataResponseTopic{topic},
		Brokers: []kmsg.MetadataResponseBroker{{Host: self.IP.String(), Port: int32(self.Port)}},
	}).AppendTo(nil)
}

func (c *bareConn) listOffsets(header wire.Header, body []byte) ([]byte, error) {
	const latest = -1
	req := kmsg.ListOffsetsRequest{Version: header.Version}
	if err := req.ReadFrom(body); err != nil {
		return nil, err
	}
	var topic kmsg.ListOffsetsResponseTopic
	for _, p := range req.Topics[0].Partitions {
		answer := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition}
		if log := c.logs[p.Partition]; p.Timestamp == latest && log.size.Load() > 0 {
			answer.Offset = log.size.Load() / log.batchBytes * log.batchRecords
		}
		topic.Partitions = append(topic.Partitions, answer)
	}
	return (&kmsg.ListOffsetsResponse{Version: header.Version, Topics: []kmsg.ListOffsetsResponseTopic{topic}}).AppendTo(nil), nil
}
