package api

import (
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const firstAPIVersionsWithSoftware = 3

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (s *Server) apiVersions(c *call, req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	if err := s.checkGreeting(c, req); err != nil {
		resp.ErrorCode = err.Code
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

// checkGreeting sends a client back to its bootstrap addresses if it meant to reach another broker (KIP-1242).
// A peer that has yet to log in is not told whether it has guessed the ids.
func (s *Server) checkGreeting(c *call, req *kmsg.ApiVersionsRequest) *kerr.Error {
	switch {
	case req.Version < firstAPIVersionsWithSoftware:
		return nil
	case !softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion),
		(req.ClusterID == nil) != (req.NodeID == metadata.NoBroker):
		return kerr.InvalidRequest
	case req.ClusterID != nil && !c.loggingIn && (*req.ClusterID != s.ClusterID || req.NodeID != s.ID):
		return kerr.RebootstrapRequired
	default:
		return nil
	}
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
