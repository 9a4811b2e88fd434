package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
)

// From v10 OffsetFetch has topic ids in place of names. The coordinator keeps offsets under
// names, each with the id that it was committed for, and a name can pass to another topic at any time.

// askedByID is what a request has asked of one group, as far as the names do not say it.
type askedByID struct {
	ids     map[string]kafka.TopicID
	unknown []group.Offset // the answers for ids that no topic has
}

// nameTopics returns those of the topics that exist, with their names. Nil stays nil.
func (s *Server) nameTopics(topics []kmsg.OffsetFetchRequestGroupTopic) (named []kmsg.OffsetFetchRequestGroupTopic, asked askedByID) {
	named, asked.ids = topics[:0], map[string]kafka.TopicID{}
	for _, ask := range topics {
		topic := s.Metadata.TopicByID(ask.TopicID)
		if topic != nil && cmp.Or(asked.ids[topic.Name], topic.ID) == topic.ID { // a name stands for one id in a request
			ask.Topic, asked.ids[topic.Name] = topic.Name, topic.ID
			named = append(named, ask)
			continue
		}
		for _, index := range ask.Partitions {
			refused := group.NoOffset(kafka.Partition{Index: index}, kerr.UnknownTopicID)
			refused.TopicID = ask.TopicID
			asked.unknown = append(asked.unknown, refused)
		}
	}
	return named, asked
}

// identify gives each answer the id that was asked for, and withholds an offset of another topic of that name.
func (a askedByID) identify(offsets []group.Offset) []group.Offset {
	for i := range offsets {
		o := &offsets[i]
		id := a.ids[o.Partition.Topic]
		if o.TopicID.Known() && o.TopicID != id {
			*o = group.NoOffset(o.Partition, kerr.UnknownTopicID)
		}
		o.TopicID = id
	}
	return append(offsets, a.unknown...)
}

// identifyListed finds the ids that a listing's offsets lack, and leaves out those for which there is none.
func (s *Server) identifyListed(offsets []group.Offset) []group.Offset {
	for i := range offsets {
		if o := &offsets[i]; !o.TopicID.Known() {
			if topic := s.Metadata.Topic(o.Partition.Topic); topic != nil {
				o.TopicID = topic.ID
			}
		}
	}
	return slices.DeleteFunc(offsets, func(o group.Offset) bool { return !o.TopicID.Known() })
}
