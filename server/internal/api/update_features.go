package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// updateFeatures refuses each update: a broker in ZooKeeper mode supports no features.
func (s *Server) updateFeatures(_ *call, req *kmsg.UpdateFeaturesRequest) *kmsg.UpdateFeaturesResponse {
	resp := kmsg.NewPtrUpdateFeaturesResponse()
	if !s.Controller.Active() {
		resp.ErrorCode = kerr.NotController.Code
		return resp
	}
	reason := "a cluster in ZooKeeper mode has no features to finalize or delete"
	for _, update := range withoutRepeatsBy(req.FeatureUpdates, func(u kmsg.UpdateFeaturesRequestFeatureUpdate) string { return u.Feature }) {
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{
			Feature: update.Feature, ErrorCode: kerr.InvalidRequest.Code, ErrorMessage: &reason,
		})
	}
	return resp
}
