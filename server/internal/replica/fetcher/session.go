package fetcher

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
)

const (
	lastFetchByName            = wire.FirstFetchWithTopicID - 1
	firstFetchWithReplicaState = 15
)

// session is a follower's end of an incremental fetch session (KIP-227):
// it remembers what the leader has been told, and says only what is new.
type session struct {
	version   int16 // unless byName
	id, epoch int32 // epoch 0 asks for a new session
	byName    bool  // the version or some topic has no ids

	active  map[*following]wire.FetchKey // with the key under which it was last sent, if it was
	changed map[*following]struct{}
	members map[wire.FetchKey]*following // what the leader holds
	leaving map[wire.FetchKey]struct{}
}

func newSession(version int16) session {
	return session{
		version: version,
		active:  map[*following]wire.FetchKey{},
		changed: map[*following]struct{}{},
		members: map[wire.FetchKey]*following{},
		leaving: map[wire.FetchKey]struct{}{},
	}
}

// update adds a partition, or notes that its position has changed.
func (s *session) update(follow *following) {
	if _, active := s.active[follow]; !active {
		s.active[follow] = wire.FetchKey{}
	}
	s.changed[follow] = struct{}{}
}

func (s *session) remove(follow *following) {
	if key := s.active[follow]; s.members[key] == follow {
		delete(s.members, key)
		s.leaving[key] = struct{}{}
	}
	delete(s.active, follow)
	delete(s.changed, follow)
}

func (s *session) member(key wire.FetchKey) *following { return s.members[key] }

// restart makes the next request a full one, as after a response that may have been lost.
func (s *session) restart() { s.epoch = 0 }

// advance follows a response. A leader that keeps no session gets full requests.
func (s *session) advance(id int32) {
	s.id, s.epoch = id, s.epoch%math.MaxInt32+1
	if id == 0 {
		s.restart()
	}
}

// request returns the partitions' part of the next fetch, or nil if there are none to fetch.
func (s *session) request(partitionMaxBytes int32) *kmsg.FetchRequest {
	if s.epoch == 0 {
		s.byName = s.version <= lastFetchByName
	}
	req, needsNames := s.build(partitionMaxBytes)
	if needsNames {
		s.restart()
		s.byName = true
		req, _ = s.build(partitionMaxBytes)
	}
	if len(s.active) == 0 {
		s.restart()
		return nil
	}
	return req
}

func (s *session) build(partitionMaxBytes int32) (req *kmsg.FetchRequest, needsNames bool) {
	req = kmsg.NewPtrFetchRequest()
	req.Version, req.SessionID, req.SessionEpoch = s.version, s.id, s.epoch
	if s.byName {
		req.Version = lastFetchByName
	}
	if s.epoch == 0 {
		clear(s.members)
		clear(s.leaving)
		for follow := range s.active {
			s.changed[follow] = struct{}{}
		}
	}
	topics := map[wire.FetchKey]int{}
	for follow := range s.changed {
		at, topicID, err := follow.Position()
		if err != nil {
			s.remove(follow) // the assignment that replaces it is on its way
			continue
		}
		key := wire.FetchKey{TopicID: topicID}
		if s.byName {
			key = wire.FetchKey{Topic: follow.ID().Topic}
		} else if !topicID.Known() {
			return nil, true
		}
		i, seen := topics[key]
		if !seen {
			i, topics[key] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: key.Topic, TopicID: key.TopicID})
		}
		key.Index, at.MaxBytes = follow.ID().Index, partitionMaxBytes
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, encodePosition(key.Index, at))
		follow.asked, follow.topicID = at, topicID
		s.active[follow], s.members[key] = key, follow
		delete(s.leaving, key)
	}
	for key := range s.leaving {
		req.ForgottenTopics = append(req.ForgottenTopics,
			kmsg.FetchRequestForgottenTopic{Topic: key.Topic, TopicID: key.TopicID, Partitions: []int32{key.Index}})
	}
	s.changed, s.leaving = emptied(s.changed), emptied(s.leaving)
	return req, false
}

// emptied returns an empty set. Ranging over a map costs what it once held, so a large one is replaced.
func emptied[K comparable](set map[K]struct{}) map[K]struct{} {
	const smallSet = 64
	if len(set) > smallSet {
		return map[K]struct{}{}
	}
	clear(set)
	return set
}

func encodePosition(index int32, at wire.FetchPosition) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.PartitionMaxBytes = index, at.MaxBytes
	p.FetchOffset, p.LogStartOffset = at.Offset, at.LogStartOffset
	p.CurrentLeaderEpoch, p.LastFetchedEpoch = at.LeaderEpoch, at.LastFetchedEpoch
	return p
}
