package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/admin"
)

// alterConfigs replaces all the settings of each resource.
func (s *Server) alterConfigs(c *call, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	resources := make([]kmsg.IncrementalAlterConfigsRequestResource, len(req.Resources))
	for i, r := range req.Resources {
		resources[i].ResourceType, resources[i].ResourceName = r.ResourceType, r.ResourceName
		for _, setting := range r.Configs {
			resources[i].Configs = append(resources[i].Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{
				Name: setting.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: setting.Value,
			})
		}
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, result := range s.alterResources(c, resources, admin.Change{Replace: true, ValidateOnly: req.ValidateOnly}) {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(result))
	}
	return resp
}
