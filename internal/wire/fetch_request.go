package wire

import (
	"math"

	"github.com/millrace-broker/millrace/internal/kafka"
)

const (
	firstFlexibleFetch = 12
	// FirstFetchWithTopicID is the first version that names topics by id.
	FirstFetchWithTopicID = 13
	// FirstFetchWithLeader is the first version whose errors can name the new leader.
	FirstFetchWithLeader = 16

	firstFetchWithReplicaState = 15
	replicaStateTag            = 1
)

// FetchRequest is a Fetch request, v0 to v18, with its topics flattened.
type FetchRequest struct {
	Version       int16
	ReplicaID     int32 // negative for a consumer
	ReplicaEpoch  int64 // the follower's broker epoch, or -1
	MaxWaitMs     int32
	MinBytes      int32
	MaxBytes      int32
	ReadCommitted bool
	SessionID     int32
	SessionEpoch  int32
	Partitions    []FetchPartition
	Forgotten     []FetchKey
	Rack          string
}

// FetchKey names a partition by topic name or, from v13, by topic id.
type FetchKey struct {
	Topic   string
	TopicID kafka.TopicID
	Index   int32
}

// FetchPartition asks for the records of one partition.
type FetchPartition struct {
	FetchKey
	FetchPosition
}

// FetchPosition is where a reader stands in a partition. Unknown values are -1.
type FetchPosition struct {
	Offset           int64
	LogStartOffset   int64
	LeaderEpoch      int32
	LastFetchedEpoch int32
	MaxBytes         int32
}

// Decode replaces r with the request in body, reusing r's memory.
func (r *FetchRequest) Decode(body []byte, version int16, maxPartitions int) error {
	d := newDecoder(body, version >= firstFlexibleFetch)
	*r = FetchRequest{
		Version: version, ReplicaID: -1, ReplicaEpoch: -1, MaxBytes: math.MaxInt32, SessionEpoch: -1,
		Partitions: r.Partitions[:0], Forgotten: r.Forgotten[:0],
	}
	if version < firstFetchWithReplicaState {
		r.ReplicaID = d.Int32()
	}
	r.MaxWaitMs, r.MinBytes = d.Int32(), d.Int32()
	if version >= 3 {
		r.MaxBytes = d.Int32()
	}
	if version >= 4 {
		r.ReadCommitted = d.Int8() == 1
	}
	if version >= 7 {
		r.SessionID, r.SessionEpoch = d.Int32(), d.Int32()
	}
	err := r.decodeTopics(&d, maxPartitions, func(key FetchKey) {
		r.Partitions = append(r.Partitions, FetchPartition{key, decodeFetchPosition(&d, version)})
	})
	if err == nil && version >= 7 {
		err = r.decodeTopics(&d, maxPartitions, func(key FetchKey) { r.Forgotten = append(r.Forgotten, key) })
	}
	if err != nil {
		return err
	}
	if version >= 11 {
		r.Rack = d.text()
	}
	if field := d.tag(replicaStateTag); field != nil && version >= firstFetchWithReplicaState {
		state := newDecoder(field, true)
		r.ReplicaID, r.ReplicaEpoch = state.Int32(), state.Int64()
		if err := state.finish(); err != nil {
			return err
		}
	}
	return d.finish()
}

// decodeTopics reads an array of topics; each reads the rest of one partition.
func (r *FetchRequest) decodeTopics(d *decoder, maxPartitions int, each func(FetchKey)) error {
	total := 0
	for topics := d.arrayLen(); topics > 0 && d.Ok(); topics-- {
		var key FetchKey
		if r.Version >= FirstFetchWithTopicID {
			key.TopicID = d.Uuid()
		} else {
			key.Topic = d.text()
		}
		partitions := d.arrayLen()
		total += partitions
		if err := checkPartitionCount(total, maxPartitions); err != nil {
			return err
		}
		for ; partitions > 0 && d.Ok(); partitions-- {
			key.Index = d.Int32()
			each(key)
		}
		d.skipTags()
	}
	return nil
}

func decodeFetchPosition(d *decoder, version int16) FetchPosition {
	p := FetchPosition{LeaderEpoch: -1, LastFetchedEpoch: -1, LogStartOffset: -1}
	if version >= 9 {
		p.LeaderEpoch = max(d.Int32(), -1) // any below zero means none
	}
	p.Offset = d.Int64()
	if version >= 12 {
		p.LastFetchedEpoch = d.Int32()
	}
	if version >= 5 {
		p.LogStartOffset = d.Int64()
	}
	p.MaxBytes = d.Int32()
	d.skipTags() // a directory id and a high watermark, which only KRaft's own log has a use for
	return p
}
