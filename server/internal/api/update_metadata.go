package api

import "github.com/twmb/franz-go/pkg/kmsg"

func (s *Server) updateMetadata(c *call, req *kmsg.UpdateMetadataRequest) (*kmsg.UpdateMetadataResponse, error) {
	from := c.controlOrigin(req.ControllerID, req.ControllerEpoch, req.BrokerEpoch)
	code, err := controlOutcome(c, s.Control.UpdateMetadata(from, req))
	return &kmsg.UpdateMetadataResponse{ErrorCode: code}, err
}
