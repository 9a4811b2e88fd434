package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
)

// controlOrder is what the controller's three requests have in common.
type controlOrder struct {
	controllerID, controllerEpoch int32
	brokerEpoch                   int64
	partitions                    int
}

// obey carries out a request of the controller, unless it was meant for an
// earlier life of this broker (KIP-380). If it could not be carried out the
// connection ends, which makes the controller send it again.
func (s *Server) obey(c *call, order controlOrder, carryOut func() error) (errorCode int16, hangUp error) {
	s.Logger.Debug("request from the controller", "request", c.Key.Name(),
		"controller", order.controllerID, "controller_epoch", order.controllerEpoch, "partitions", order.partitions)
	if order.brokerEpoch != -1 && order.brokerEpoch < s.Epoch() {
		return kerr.StaleBrokerEpoch.Code, nil
	}
	err := carryOut()
	if err == nil || errors.Is(err, kerr.StaleControllerEpoch) {
		return errcode.Of(err), nil
	}
	return 0, network.Refuse("request from the controller failed", "%s: %w", c.Key.Name(), err)
}
