// Package fetch answers Fetch requests: it reads within the request's budget,
// waits for data, keeps incremental fetch sessions (KIP-227), and converts
// records for clients that are older than their format.
//
// A session belongs to the connection that opened it, and ends with it. So no
// other client can touch it, and nothing outlives its owner. Its partitions
// report their changes to it, and a fetch reads only those that did, which
// keeps the cost of a request flat however many idle partitions a session holds.
package fetch

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Service is what the readers of one broker share.
type Service struct {
	Settings settings.Fetch
	Replicas *replica.Manager
	Metadata *metadata.Cache

	sessions, sessionPartitions atomic.Int64
}

// NewReader returns the reader for one connection.
func (s *Service) NewReader() *Reader {
	return &Reader{service: s}
}

func (s *Service) resolve(key wire.FetchKey, byID bool) (*replica.Partition, error) {
	if byID {
		topic := s.Metadata.TopicByID(key.TopicID)
		if topic == nil {
			return nil, kerr.UnknownTopicID
		}
		key.Topic = topic.Name
	}
	return s.Replicas.Partition(kafka.Partition{Topic: key.Topic, Index: key.Index})
}

// reserve takes n from a counter's allowance, or nothing.
func reserve(counter *atomic.Int64, n, limit int) bool {
	if counter.Add(int64(n)) <= int64(limit) {
		return true
	}
	counter.Add(-int64(n))
	return false
}
