package config

import (
	"cmp"
	"net"
	"strconv"
)

// checkLegacyAddresses refuses settings that give the broker's address only in the keys that Kafka dropped in 3.0.
// To ignore them, as Kafka does, would open every interface where one was meant, or send clients to the wrong host.
func checkLegacyAddresses(settings map[string]given) error {
	if settings[listeners.Key()].text != "" || settings[advertisedListeners.Key()].text != "" {
		return nil
	}
	portOr := func(key, fallback string) string {
		if _, err := strconv.ParseUint(settings[key].text, 10, 16); err != nil {
			return fallback // Kubernetes sets KAFKA_PORT to a URL if there is a service named kafka
		}
		return settings[key].text
	}
	host, port := settings["host.name"].text, portOr("port", defaultPort)
	advertisedHost, advertisedPort := cmp.Or(settings["advertised.host.name"].text, host), portOr("advertised.port", port)
	var key string
	switch {
	case host != "":
		key = "host.name"
	case port != defaultPort:
		key = "port"
	case advertisedHost != "":
		key = "advertised.host.name"
	case advertisedPort != defaultPort:
		key = "advertised.port"
	default:
		return nil
	}
	endpoint := func(host, port string) string { return printable("PLAINTEXT://" + net.JoinHostPort(host, port)) }
	advice := "listeners=" + endpoint(host, port)
	if advertisedHost != host || advertisedPort != port {
		advice += " and advertised.listeners=" + endpoint(advertisedHost, advertisedPort)
	}
	return settings[key].invalid(key,
		"Kafka stopped reading this in 3.0, so the broker would have another address than is meant; set "+advice)
}
