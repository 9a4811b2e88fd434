package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

var errRepeatedResource = errcode.New(kerr.InvalidRequest, "the request names this resource more than once")

func (s *Server) incrementalAlterConfigs(c *call, req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = s.alterResources(c, req.Resources, admin.Change{ValidateOnly: req.ValidateOnly})
	return resp
}

// alterResources makes a change with the edits of each resource. Each succeeds or fails as a whole.
func (s *Server) alterResources(c *call, resources []kmsg.IncrementalAlterConfigsRequestResource, change admin.Change,
) (results []kmsg.IncrementalAlterConfigsResponseResource) {
	change.Principal = c.principal
	mentions := map[admin.Resource]int{}
	for _, r := range resources {
		mentions[admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}]++
	}
	for _, r := range resources {
		resource := admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}
		err := errRepeatedResource
		if mentions[resource] == 1 {
			err = s.admitResource(c, kmsg.ACLOperationAlterConfigs, resource)
		}
		if err == nil {
			change.Edits = r.Configs
			err = s.Admin.Alter(c.ctx, resource, change)
		}
		results = append(results, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		})
	}
	return results
}
