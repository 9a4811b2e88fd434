package zookeeper

import (
	"context"
	"errors"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

// ConnectAsBroker is [Connect] with [BrokerOptions].
func ConnectAsBroker(ctx context.Context, settings *config.Broker, log *slog.Logger) (*Store, error) {
	options, err := BrokerOptions(settings)
	if err != nil {
		return nil, err
	}
	options.Logger = log
	return Connect(ctx, options)
}

// BrokerOptions returns the options that a broker's settings and its JAAS file give.
func BrokerOptions(settings *config.Broker) (options Options, err error) {
	options = Options{
		Connect:        config.ZookeeperConnect.Of(settings),
		SessionTimeout: config.ZookeeperSessionTimeout.Of(settings),
		ConnectTimeout: config.ZookeeperConnectionTimeout.Of(settings),
		MaxInFlight:    config.ZookeeperMaxInFlightRequests.Of(settings),
		SetACL:         config.ZookeeperSetACL.Of(settings),
	}
	if options.TLS, err = security.NewClientTLS(settings.ZooKeeperTLS()); err != nil {
		return Options{}, err
	}
	if config.ZookeeperSASLClient.Of(settings) {
		options.Login, err = security.ZooKeeperLogin(config.JAASFile.Of(settings), config.ZookeeperSASLClientConfig.Of(settings))
		if err != nil {
			return Options{}, err
		}
	}
	if options.SetACL && options.Login == nil && !options.TLS.HasCertificate() {
		return Options{}, errors.New("zookeeper.set.acl is true, but ZooKeeper would not know who the broker is: " +
			"add a Client section to the JAAS file, or set zookeeper.ssl.client.enable and zookeeper.ssl.keystore.location")
	}
	return options, nil
}
