package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const brokerEndpoints, controllerEndpoints = 1, 2

func (s *Server) describeCluster(c *call, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.Version > 0 && req.EndpointType != brokerEndpoints {
		resp.ErrorCode, resp.ErrorMessage = kerr.UnsupportedEndpointType.Code, new("this is a broker's endpoint, of type 1")
		if req.EndpointType == controllerEndpoints {
			resp.ErrorCode = kerr.MismatchedEndpointType.Code
		}
		return resp
	}
	resp.ClusterID = s.ClusterID
	controller := s.Metadata.Controller()
	for _, broker := range s.Metadata.Brokers() {
		if at, ok := broker.Endpoint(c.listener); ok {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: broker.ID, Host: at.Host, Port: at.Port, Rack: broker.Rack,
			})
			if broker.ID == controller {
				resp.ControllerID = controller
			}
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.authorizedClusterOperations()
	}
	return resp
}
