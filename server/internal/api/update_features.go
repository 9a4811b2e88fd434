package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const firstUpdateFeaturesWithoutResults = 2

// updateFeatures refuses each update. The store holds no features: one there would stop Kafka 3.9.
func (s *Server) updateFeatures(_ *call, req *kmsg.UpdateFeaturesRequest) *kmsg.UpdateFeaturesResponse {
	resp := kmsg.NewPtrUpdateFeaturesResponse()
	if !s.Controller.Active() {
		resp.ErrorCode = kerr.NotController.Code
		return resp
	}
	reason := "this cluster's features follow from its brokers and their settings, and cannot be updated"
	if req.Version >= firstUpdateFeaturesWithoutResults && len(req.FeatureUpdates) > 0 {
		resp.ErrorCode, resp.ErrorMessage = kerr.InvalidUpdateVersion.Code, &reason
		return resp
	}
	for _, update := range withoutRepeatsBy(req.FeatureUpdates, func(u kmsg.UpdateFeaturesRequestFeatureUpdate) string { return u.Feature }) {
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{
			Feature: update.Feature, ErrorCode: kerr.InvalidRequest.Code, ErrorMessage: &reason,
		})
	}
	return resp
}
