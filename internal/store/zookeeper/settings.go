package zookeeper

import (
	"context"
	"errors"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

// ConnectAsBroker is [Connect] with the options that a broker's settings and its JAAS file give.
func ConnectAsBroker(ctx context.Context, settings *config.Broker, log *slog.Logger) (_ *Store, err error) {
	options := Options{
		Connect:        config.ZookeeperConnect.Of(settings),
		SessionTimeout: config.ZookeeperSessionTimeout.Of(settings),
		ConnectTimeout: config.ZookeeperConnectionTimeout.Of(settings),
		MaxInFlight:    config.ZookeeperMaxInFlightRequests.Of(settings),
		SetACL:         config.ZookeeperSetACL.Of(settings),
		Logger:         log,
	}
	if options.TLS, err = security.ZooKeeperTLS(settings); err != nil {
		return nil, err
	}
	if options.Login, err = security.ZooKeeperLogin(settings); err != nil {
		return nil, err
	}
	if options.SetACL && options.Login == nil && !options.TLS.HasCertificate() {
		return nil, errors.New("zookeeper.set.acl is true, but ZooKeeper would not know who the broker is: " +
			"add a Client section to the JAAS file, or set zookeeper.ssl.client.enable and zookeeper.ssl.keystore.location")
	}
	return Connect(ctx, options)
}
