package ceiling

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/wire"
)

// Start serves one topic, under any name, until the process ends. All its partitions together have room for capacity bytes.
func Start(address, dir string, partitions, capacity int) (listening string, err error) {
	logs := make([]*bareLog, partitions)
	for i := range logs {
		if logs[i], err = openLog(filepath.Join(dir, fmt.Sprint(i)), capacity/partitions); err != nil {
			return "", err
		}
	}
	listener, err := net.Listen("tcp", address)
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
			c := &bareConn{conn: conn, raw: raw, logs: logs}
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
