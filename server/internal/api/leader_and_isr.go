package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

func (s *Server) leaderAndISR(c *call, req *kmsg.LeaderAndISRRequest) (*kmsg.LeaderAndISRResponse, error) {
	var roles []replica.Role
	for _, state := range req.PartitionStates {
		roles = append(roles, replica.Role{LeaderAndISRRequestTopicPartition: state})
	}
	for _, topic := range req.TopicStates {
		for _, state := range topic.PartitionStates {
			state.Topic = topic.Topic
			roles = append(roles, replica.Role{LeaderAndISRRequestTopicPartition: state, TopicID: topic.TopicID})
		}
	}
	leaders := map[int32]peer.Address{}
	for _, live := range req.LiveLeaders {
		leaders[live.BrokerID] = peer.Address{ID: live.BrokerID, Host: live.Host, Port: live.Port}
	}
	from := c.controlOrigin(req.ControllerID, req.ControllerEpoch, req.BrokerEpoch)
	code, err := controlOutcome(c, s.Control.LeaderAndISR(c.ctx, from, roles, leaders))
	resp := kmsg.NewPtrLeaderAndISRResponse()
	resp.ErrorCode = code
	if err != nil {
		return resp, err
	}
	for i, role := range roles {
		answer := kmsg.LeaderAndISRResponseTopicPartition{
			Topic: role.Topic, Partition: role.Partition, ErrorCode: cmp.Or(code, errcode.Of(role.Err)),
		}
		if role.RefusedForShortage() {
			wire.MarkShortage(&answer.UnknownTags)
		}
		if i == 0 || role.TopicID != roles[i-1].TopicID {
			resp.Topics = append(resp.Topics, kmsg.LeaderAndISRResponseTopic{TopicID: role.TopicID})
		}
		// The version picks one of the two forms.
		byTopic := &resp.Topics[len(resp.Topics)-1]
		resp.Partitions = append(resp.Partitions, answer)
		byTopic.Partitions = append(byTopic.Partitions, answer)
	}
	return resp, nil
}
