package api

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// configResourceTypes are in the order of the answer. There are no subscriptions to client metrics to list.
var configResourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic,
}

// listConfigResources names what DescribeConfigs can be asked about. Of groups, it names those with settings of their own.
func (s *Server) listConfigResources(c *call, req *kmsg.ListConfigResourcesRequest) *kmsg.ListConfigResourcesResponse {
	resp := kmsg.NewPtrListConfigResourcesResponse()
	if req.Version == 0 { // which asks only for client metrics
		return resp
	}
	for _, kind := range req.ResourceTypes {
		if !slices.Contains(configResourceTypes, kmsg.ConfigResourceType(kind)) {
			resp.ErrorCode = kerr.UnsupportedVersion.Code
			return resp
		}
	}
	for _, kind := range configResourceTypes {
		if len(req.ResourceTypes) > 0 && !slices.Contains(req.ResourceTypes, int8(kind)) {
			continue
		}
		for _, name := range s.configResourceNames(c, kind) {
			resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	return resp
}

// configResourceNames leaves out the topics and groups that are hidden from the caller in every other request.
func (s *Server) configResourceNames(c *call, kind kmsg.ConfigResourceType) (names []string) {
	visible := func(kind kmsg.ACLResourceType, name string) bool {
		return c.permits(kmsg.ACLOperationDescribe, kind, name) || c.permits(kmsg.ACLOperationDescribeConfigs, kind, name)
	}
	switch kind {
	case kmsg.ConfigResourceTypeGroupConfig:
		listsGroups := c.permitsCluster(kmsg.ACLOperationDescribe) // as for ListGroups
		names = slices.DeleteFunc(s.Admin.Groups().IDs(), func(id string) bool {
			return !listsGroups && !visible(kmsg.ACLResourceTypeGroup, id)
		})
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger:
		for _, broker := range s.Metadata.Brokers() {
			names = append(names, strconv.Itoa(int(broker.ID)))
		}
	case kmsg.ConfigResourceTypeTopic:
		for _, topic := range s.Metadata.Topics() {
			if visible(kmsg.ACLResourceTypeTopic, topic.Name) {
				names = append(names, topic.Name)
			}
		}
	default:
	}
	return names
}
