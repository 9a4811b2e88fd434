package api

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	// copies is how often an answer holds a name or a value: the reply's buffer is copied as it grows.
	copies = 3
	// itemBytes is about what a partition, a group or the like takes in an answer, without its name.
	itemBytes = 256
	// storedItemBytes is the same for one that is first read from the store, or written to it.
	storedItemBytes = 2 << 10
	// scanBytes is the buffer for a search in a log, and the ordinary room for decompressing a batch.
	scanBytes = 5 << 20
)

// answerBytes returns about how much memory it takes to answer a request whose answer can be far larger than itself.
// It goes by the size of what the request may list, and builds nothing.
func (s *Server) answerBytes(req kmsg.Request) (bytes int) {
	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		return s.metadataBytes(req)
	case *kmsg.DescribeTopicPartitionsRequest:
		return s.pageBytes(req)
	case *kmsg.ListOffsetsRequest:
		return s.searchBytes(req)
	case *kmsg.DescribeConfigsRequest:
		return min(configsReplyBytes(req), int(s.MaxHandlingBytes))
	case *kmsg.ListConfigResourcesRequest:
		return listBytes(s.Metadata.TopicCount()) + listBytes(s.Admin.Groups().Count())
	case *kmsg.CreateTopicsRequest:
		if req.ValidateOnly { // otherwise the handler reserves this once it has waited for the controller
			return len(req.Topics) * createdTopicBytes
		}
	case *kmsg.DescribeLogDirsRequest:
		return s.allPartitionsBytes(req.Topics == nil)
	case *kmsg.ElectLeadersRequest:
		return s.allPartitionsBytes(req.Topics == nil)
	case *kmsg.ListPartitionReassignmentsRequest:
		return s.allPartitionsBytes(req.Topics == nil)
	case *kmsg.DescribeProducersRequest:
		return s.producersBytes(req)
	case *kmsg.ListGroupsRequest:
		return listBytes(s.Groups.Count())
	case *kmsg.DescribeGroupsRequest:
		return s.membersBytes(req.Groups)
	case *kmsg.ConsumerGroupDescribeRequest:
		return s.membersBytes(req.Groups)
	case *kmsg.ShareGroupDescribeRequest:
		return s.membersBytes(req.GroupIDs)
	case *kmsg.DescribeShareGroupOffsetsRequest:
		for _, g := range req.Groups {
			if g.Topics == nil {
				bytes += s.Groups.StartedCount(g.GroupID) * storedItemBytes
			}
		}
	case *kmsg.OffsetFetchRequest:
		return s.offsetsBytes(req)
	case *kmsg.ListTransactionsRequest:
		return copies*s.Transactions.Bytes() + kafka.PatternBytes(textOf(req.TransactionalIDPattern))
	case *kmsg.DescribeTransactionsRequest:
		for _, id := range req.TransactionalIDs {
			if t, err := s.Transactions.Describe(id); err == nil {
				bytes += copies * t.Bytes(id)
			}
		}
	case *kmsg.DescribeACLsRequest:
		return 2 * listBytes(s.ACLs.Count()) // as they are found, and by resource
	case *kmsg.CreateACLsRequest:
		return len(req.Creations)*storedItemBytes + listBytes(s.ACLs.Count())
	case *kmsg.DeleteACLsRequest:
		return storedListBytes(s.ACLs.Count())
	case *kmsg.DescribeClientQuotasRequest, *kmsg.DescribeUserSCRAMCredentialsRequest: // which share their nodes
		return storedListBytes(s.Quotas.Count()) + storedListBytes(s.Users.Count())
	case *kmsg.DescribeDelegationTokenRequest:
		return listBytes(s.Tokens.Count())
	}
	return bytes
}

func (s *Server) membersBytes(groups []string) (bytes int) {
	for _, id := range groups {
		members, _ := s.Groups.Bytes(id)
		bytes += copies * members
	}
	return bytes
}

func listBytes(items, textBytes int) int { return items*itemBytes + copies*textBytes }

func storedListBytes(items, textBytes int) int { return items*storedItemBytes + copies*textBytes }

func (s *Server) allPartitionsBytes(asked bool) int {
	if !asked {
		return 0
	}
	topics, nameBytes := s.Metadata.TopicCount()
	return listBytes(topics+s.Metadata.PartitionCount(), nameBytes)
}

func (s *Server) metadataBytes(req *kmsg.MetadataRequest) (bytes int) {
	for _, ask := range req.Topics {
		var topic *metadata.Topic
		if isByID(ask) {
			topic = s.Metadata.TopicByID(ask.TopicID)
		} else {
			topic = s.Metadata.Topic(*ask.Topic)
		}
		if topic != nil {
			bytes += listBytes(len(topic.Partitions), len(topic.Name))
		}
	}
	return bytes + s.allPartitionsBytes(asksForAllTopics(req))
}

// pageBytes counts a listing's sorted topics too, and as many of their names as a page can hold.
func (s *Server) pageBytes(req *kmsg.DescribeTopicPartitionsRequest) int {
	const sortedTopicBytes = 48
	partitions := min(s.pageSize(req), s.Metadata.PartitionCount())
	if len(req.Topics) > 0 {
		return listBytes(partitions, 0)
	}
	topics, nameBytes := s.Metadata.TopicCount()
	listed := min(topics, partitions)
	return topics*sortedTopicBytes + listBytes(listed+partitions, min(nameBytes, listed*kafka.MaxTopicBytes))
}

// searchBytes is for ListOffsets by time, which reads one batch at a time. None is larger than its log, or than a request.
func (s *Server) searchBytes(req *kmsg.ListOffsetsRequest) (bytes int) {
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			if req.Version == 0 || p.Timestamp < 0 && p.Timestamp != replica.MaxTimestamp {
				continue
			}
			if log, err := s.Engine.Log(kafka.Partition{Topic: topic.Topic, Index: p.Partition}); err == nil {
				bytes = max(bytes, scanBytes+int(min(log.Size(), int64(s.MaxRequestBytes))))
			}
		}
	}
	return bytes
}

func (s *Server) producersBytes(req *kmsg.DescribeProducersRequest) (bytes int) {
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			if log, err := s.Engine.Log(kafka.Partition{Topic: topic.Topic, Index: index}); err == nil {
				bytes += log.Replica().ProducerCount() * itemBytes
			}
		}
	}
	return bytes
}

// offsetsBytes counts a request that names few partitions of a large group by those, each with the longest note.
func (s *Server) offsetsBytes(req *kmsg.OffsetFetchRequest) (bytes int) {
	add := func(id string, all bool, named int) {
		_, offsets := s.Groups.Bytes(id)
		if !all {
			offsets = min(offsets, named*s.Groups.MaxNoteBytes())
		}
		bytes += copies * offsets
	}
	if req.Version < firstOffsetFetchBatched {
		add(req.Group, req.Topics == nil, countEntries(reflect.ValueOf(req.Topics)))
	}
	for _, g := range req.Groups {
		add(g.Group, g.Topics == nil, countEntries(reflect.ValueOf(g.Topics)))
	}
	return bytes
}
