package api

import "github.com/twmb/franz-go/pkg/kmsg"

func (s *Server) updateMetadata(c *call, req *kmsg.UpdateMetadataRequest) (*kmsg.UpdateMetadataResponse, error) {
	order := controlOrder{req.ControllerID, req.ControllerEpoch, req.BrokerEpoch, len(req.PartitionStates)}
	for _, topic := range req.TopicStates {
		order.partitions += len(topic.PartitionStates)
	}
	code, err := s.obey(c, order, func() error { return s.Replicas.UpdateMetadata(req) })
	return &kmsg.UpdateMetadataResponse{ErrorCode: code}, err
}
