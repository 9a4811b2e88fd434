package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/control"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// byController adapts a request that the controller answers itself, with NOT_CONTROLLER while it is another broker.
func byController[Req kmsg.Request, Resp kmsg.Response](handle func(*controller.Controller, context.Context, Req) Resp) answerer {
	return always(func(s *Server, c *call, req Req) Resp { return handle(s.Controller, c.ctx, req) })
}

func (s *Server) electLeaders(c *call, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	if denial := c.authorizeCluster(kmsg.ACLOperationAlter); denial != nil {
		return wire.RefuseElections(req, errcode.Of(denial))
	}
	return s.Controller.ElectLeaders(c.ctx, req)
}

// controlOutcome answers a request of the controller. If it could not be
// carried out the connection ends, which makes the controller send it again.
func controlOutcome(c *call, err error) (errorCode int16, hangUp error) {
	if err == nil || errors.Is(err, kerr.StaleBrokerEpoch) || errors.Is(err, kerr.StaleControllerEpoch) {
		return errcode.Of(err), nil
	}
	return 0, network.Refuse("request from the controller failed", "%s: %w", c.Key.Name(), err)
}

func (c *call) controlOrigin(controllerID, controllerEpoch int32, brokerEpoch int64) control.Origin {
	return control.Origin{
		ControllerID: controllerID, ControllerEpoch: controllerEpoch, BrokerEpoch: brokerEpoch, Conn: c.origin.Serial,
	}
}
