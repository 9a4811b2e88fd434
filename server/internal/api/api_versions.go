package api

import (
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const firstAPIVersionsWithSoftware = 3

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (s *Server) apiVersions(_ *call, req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	if req.Version >= firstAPIVersionsWithSoftware &&
		(!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)) {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	offer := s.Offer()
	describeFeatures(resp, req.Version, offer)
	features := offer.Features
	for _, key := range slices.Sorted(maps.Keys(s.apis)) {
		if api := s.apis[key]; features.Has(api.needs) {
			resp.ApiKeys = append(resp.ApiKeys, api.advertisement())
		}
	}
	withholdVersions(resp.ApiKeys, features)
	return resp
}

// apiVersionsTooNew answers in the layout of v0, which every client can read (KIP-511).
func (s *Server) apiVersionsTooNew() *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ApiKeys = append(resp.ApiKeys, s.apis[kmsg.ApiVersions].advertisement())
	return resp
}

func (d *declaration) advertisement() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: d.key.Int16(), MinVersion: d.oldest, MaxVersion: d.newest}
}
