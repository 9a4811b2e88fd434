package config

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
)

const monitoring section = "Monitoring"

const defaultHTTPPort = "9404"

// What the broker tells of itself over HTTP.
var (
	httpListener = declare(monitoring, "millrace.http.listener", hostAndPort, "127.0.0.1:"+defaultHTTPPort,
		"Where metrics, health checks and the console are served. An empty host means every interface, and an empty value no listener. "+
			"A broker that is embedded in a Go program listens only if this is set.")
	HTTPSSLEnable = declare(monitoring, "millrace.http.ssl.enable", boolean, "false",
		"Has the HTTP listener take TLS on its port too, which a login from another machine needs. "+
			"It uses the ssl.* settings, and before them those with the prefix listener.name.https.")
	MetricsMaxSeries = declare(monitoring, "millrace.metrics.max.series", intFrom(0), "20000",
		"The most series of any one metric that is labelled by topic, partition or group. With 0 only the broker's totals are left.")
	HTTPProfiling = declare(monitoring, "millrace.http.profiling", boolean, "false",
		"Serves Go's profiles under /debug/pprof/ on the HTTP listener. With an authorizer they take Describe on the cluster.")
	ConsoleEnable = declare(monitoring, "millrace.console.enable", boolean, "true",
		"Serves the read-only console on the HTTP listener. With an authorizer it shows what its caller may describe.")
	ConsoleHosts = declare(monitoring, "millrace.console.hosts", hostNames, "",
		"Host names under which the console answers and the metrics name topics and groups, "+
			"besides localhost, IP addresses and the hosts of the advertised listeners and of the HTTP listener.")
)

// HTTPListener returns the address of the HTTP listener, empty for none, and whether the user chose it.
func (b *Broker) HTTPListener() (address string, chosen bool) {
	g, set := b.lookUp(httpListener.def)
	return httpListener.Of(b), set && g.origin != imageOrigin
}

// HTTPSListener is the name under which the HTTP listener has TLS settings of its own.
const HTTPSListener = "HTTPS"

// securedListeners returns the Listeners and, if it takes TLS, the HTTP listener, of which only the name and
// the protocol are set.
func (b *Broker) securedListeners() []Listener {
	if !HTTPSSLEnable.Of(b) {
		return b.listeners
	}
	return append(slices.Clip(b.listeners), Listener{Name: HTTPSListener, Protocol: "SSL"})
}

func (b *Broker) checkHTTPS() error {
	switch clientAuth, given := SSLClientAuth.Prefixed(b, HTTPSListener); {
	case !HTTPSSLEnable.Of(b):
	case hasListener(b.listeners, HTTPSListener):
		return b.invalid(HTTPSSLEnable.def, "this needs the name HTTPS, which one of the listeners has; give that listener another name")
	case given && clientAuth != "none":
		return b.invalid(HTTPSSLEnable.def, "the HTTP listener takes no client certificates; remove listener.name.https.ssl.client.auth")
	}
	return nil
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
