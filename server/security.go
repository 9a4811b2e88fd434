package server

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/config"
)

func (b *Broker) startSecurity(context.Context) error {
	for _, l := range b.settings.Listeners() {
		if l.Protocol != "PLAINTEXT" || config.ZookeeperSetACL.Of(b.settings) || config.ZookeeperSSLClientEnable.Of(b.settings) {
			return errors.New("TLS and SASL are not served")
		}
	}
	return nil
}

func (b *Broker) serveSessions() { b.sockets.Serve(b.handlers.Open) }
