package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
)

// ConnectAsBroker is [Connect] with [BrokerOptions].
func ConnectAsBroker(ctx context.Context, settings config.ZooKeeper, log *slog.Logger) (*Store, error) {
	options, err := BrokerOptions(settings)
	if err != nil {
		return nil, err
	}
	options.Logger = log
	return Connect(ctx, options)
}

// BrokerOptions returns the options that a broker's settings and its JAAS file give.
func BrokerOptions(settings config.ZooKeeper) (options Options, err error) {
	options = Options{
		Connect:        settings.Connect,
		SessionTimeout: settings.SessionTimeout,
		ConnectTimeout: settings.ConnectTimeout,
		MaxInFlight:    settings.MaxInFlight,
		SetACL:         settings.SetACL,
	}
	if options.TLS, err = security.NewZooKeeperTLS(settings.TLS, net.DefaultResolver); err != nil {
		return Options{}, err
	}
	if settings.SASL {
		options.Login, err = security.ZooKeeperLogin(settings)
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

const defaultPort = "2181"

// parseConnect splits "a:2181,b/kafka" into addresses and a chroot, which is
// empty if there is none.
func parseConnect(connect string) (servers []string, chroot string, err error) {
	list, path, _ := strings.Cut(strings.TrimSpace(connect), "/")
	path = strings.TrimSuffix(path, "/")
	if path != "" {
		chroot = "/" + path
		if err := store.CheckPath(chroot); err != nil {
			return nil, "", fmt.Errorf("write it as host:port,host:port/chroot: %w", err)
		}
	}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		server, ok := parseServer(entry)
		if !ok {
			return nil, "", fmt.Errorf("%q is not a host or a host:port", entry)
		}
		servers = append(servers, server)
	}
	if len(servers) == 0 {
		return nil, "", errors.New("it names no server")
	}
	return servers, chroot, nil
}

func parseServer(entry string) (address string, ok bool) {
	if !strings.Contains(entry, ":") || strings.HasSuffix(entry, "]") {
		entry += ":" + defaultPort
	}
	host, port, err := net.SplitHostPort(entry)
	if err != nil || host == "" || strings.ContainsFunc(host, unicode.IsSpace) {
		return "", false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, port), err == nil && number != 0
}
