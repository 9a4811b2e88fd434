package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/control"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
)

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
