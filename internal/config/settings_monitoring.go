package config

import (
	"errors"
	"net"
	"strconv"
	"strings"
)

const monitoring section = "Monitoring"

// What the broker tells of itself over HTTP.
var (
	httpListener = declare(monitoring, "millrace.http.listener", hostAndPort, "127.0.0.1:9404",
		"Where metrics, health checks and the console are served. An empty host means every interface, and an empty value no listener. "+
			"A broker that is embedded in a Go program listens only if this is set.")
	MetricsMaxSeries = declare(monitoring, "millrace.metrics.max.series", intFrom(0), "20000",
		"The most series of any one metric that is labelled by topic, partition or group. With 0 only the broker's totals are left.")
	HTTPProfiling = declare(monitoring, "millrace.http.profiling", boolean, "false",
		"Serves Go's profiles under /debug/pprof/ on the HTTP listener.")
	ConsoleEnable = declare(monitoring, "millrace.console.enable", boolean, "true",
		"Serves the read-only console on the HTTP listener. It has no login, and shows the names of topics and groups whatever the ACLs say.")
	ConsoleHosts = declare(monitoring, "millrace.console.hosts", hostNames, "",
		"Host names under which the console answers, besides localhost, IP addresses and the hosts of the advertised listeners and of the HTTP listener.")
)

// HTTPListener returns the address of the HTTP listener, empty for none, and whether the user chose it.
func (b *Broker) HTTPListener() (address string, chosen bool) {
	g, set := b.lookUp(httpListener.def)
	return httpListener.Of(b), set && g.origin != imageOrigin
}

// hostNames drops a port, as one comes along when a name is copied from a browser.
var hostNames = kind[[]string]{
	wireType: typeList,
	accepts:  says("a comma-separated list of host names, without schemes or wildcards"),
	parse: func(text string) ([]string, error) {
		return parseEach(text, func(item string) (string, error) {
			host, port, hasPort := cutHost(item)
			if host == "" || !isHost(host) || hasPort && !isNumber(port) {
				return "", errNotAccepted
			}
			return host, nil
		})
	},
}

var hostAndPort = textual("host:port, such as 127.0.0.1:9404 or :9404, or nothing", func(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if strings.Contains(text, "://") {
		return "", errors.New("it takes no scheme")
	}
	host, port, _ := cutHost(text)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || !isHost(host) {
		return "", errNotAccepted
	}
	return net.JoinHostPort(host, port), nil
})
