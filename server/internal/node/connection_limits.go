package node

import (
	"errors"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
)

func (b *Broker) checkConnectionLimits(next *config.Broker) error {
	if config.MaxConnections.Of(next) == 0 && len(next.Listeners()) == 1 {
		return errors.New("with max.connections=0 nobody could connect to raise it again; use 1 or more")
	}
	_, err := preflight.ResolveOverrides(b.stopping, next)
	return err
}

func (b *Broker) limitConnections(next *config.Broker) {
	overrides, err := preflight.ResolveOverrides(b.stopping, next)
	if err != nil {
		b.log.Error("keeping the former limits on connections", "error", err)
		return
	}
	b.sockets.LimitConnections(config.MaxConnections.Of(next), config.MaxConnectionsPerIP.Of(next), overrides, next.ListenerMaxConnections)
}
