package api

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// Requests returns the counters of the requests that have arrived on connections.
func (s *Server) Requests() *stats.Requests { return &s.counters }

// countAnswer counts a request that was answered with a message of kmsg's.
func (s *session) countAnswer(resp kmsg.Response, began stats.Moment) {
	if lazy, ok := resp.(*configsResponse); ok {
		resp = &lazy.DescribeConfigsResponse
	}
	counters := s.counters.Of(s.call.Key)
	counters.Latency.Observe(began.Elapsed(), 1)
	s.api.errorCodes().count(reflect.ValueOf(resp).Elem(), counters)
}

// countFetch leaves out the time that the client has asked to wait for records.
func (s *session) countFetch(began stats.Moment) {
	c, counters := s.consumer, s.counters.Of(kmsg.Fetch)
	if c.request.ReplicaID >= 0 {
		counters = &s.counters.FollowerFetch
	}
	counters.Latency.Observe(began.Elapsed()-c.reader.Waited(), 1)
	counters.Fail(c.response.ErrorCode)
	for i := range c.response.Partitions {
		counters.Fail(c.response.Partitions[i].ErrorCode)
	}
}

func (c *consumer) countSent(cursor *fetch.Cursor, bytes int) {
	switch {
	case bytes == 0:
	case c.request.ReplicaID < 0:
		cursor.Partition.Count(stats.BytesOut, bytes)
	default:
		cursor.Partition.Count(stats.ReplicationBytesOut, bytes)
	}
}

// codePaths says where a type of message holds error codes, so that counting them passes over everything else.
type codePaths []codePath

// codePath is a field that is an error code, or else a list of structs with some within.
type codePath struct {
	field  int
	within codePaths
}

func findCodes(message reflect.Type) (paths codePaths) {
	for field := range message.Fields() {
		if field.Name == "ErrorCode" {
			paths = append(paths, codePath{field: field.Index[0]})
		} else if field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct {
			if within := findCodes(field.Type.Elem()); within != nil {
				paths = append(paths, codePath{field.Index[0], within})
			}
		}
	}
	return paths
}

func (paths codePaths) count(message reflect.Value, counters *stats.Request) {
	for _, path := range paths {
		field := message.Field(path.field)
		if path.within == nil {
			counters.Fail(int16(field.Int()))
			continue
		}
		for i := range field.Len() {
			path.within.count(field.Index(i), counters)
		}
	}
}
