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
	HTTPProfiling = declare(monitoring, "millrace.http.profiling", boolean, "false",
		"Serves Go's profiles under /debug/pprof/ on the HTTP listener.")
)

// HTTPListener returns the address of the HTTP listener, empty for none, and whether the user chose it.
func (b *Broker) HTTPListener() (address string, chosen bool) {
	return httpListener.Of(b), b.isSet(httpListener.def)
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
