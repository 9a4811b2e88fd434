package wire

import "github.com/twmb/franz-go/pkg/kmsg"

// RefuseElections answers a whole request with one code. Each partition gets it too, as version 0 has no other error.
func RefuseElections(req *kmsg.ElectLeadersRequest, code int16) *kmsg.ElectLeadersResponse {
	resp := &kmsg.ElectLeadersResponse{Version: req.Version, ErrorCode: code}
	for _, topic := range req.Topics {
		results := make([]kmsg.ElectLeadersResponseTopicPartition, len(topic.Partitions))
		for i, index := range topic.Partitions {
			results[i] = kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: code}
		}
		resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	return resp
}
