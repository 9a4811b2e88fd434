package api

import (
	"errors"
	"sync"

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

var errOvertaken = errors.New("the controller has since used a later connection")

// controlLine is the connection on which the controller was last obeyed.
type controlLine struct {
	mu              sync.Mutex // held while a request is carried out; comes before the replica manager's locks
	controllerEpoch int32
	serial          uint64
}

// inOrder refuses a request that was held up on a connection which the controller has given up. It
// has been repeated by now, and no epoch would keep it from harming a new topic of the same name.
// A controller, Kafka's too, has one connection to a broker at a time, and repeats on a new one what gets no answer.
func (l *controlLine) inOrder(serial uint64, controllerEpoch int32, carryOut func() error) error {
	if serial == 0 { // in process, where nothing overtakes
		return carryOut()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if controllerEpoch == l.controllerEpoch && serial < l.serial {
		return errOvertaken
	}
	err := carryOut()
	if err == nil {
		l.controllerEpoch, l.serial = controllerEpoch, serial
	}
	return err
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
	err := s.control.inOrder(c.origin.Serial, order.controllerEpoch, carryOut)
	if err == nil || errors.Is(err, kerr.StaleControllerEpoch) {
		return errcode.Of(err), nil
	}
	return 0, network.Refuse("request from the controller failed", "%s: %w", c.Key.Name(), err)
}
