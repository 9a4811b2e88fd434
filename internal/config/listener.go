package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Listener is an address that the broker listens on or advertises.
type Listener struct {
	Name     string // in upper case
	Host     string // without brackets; empty for every interface or, if advertised, for this machine's name
	Port     int    // 0 for any free port or, if advertised, for the port that was bound
	Protocol string
}

// Listeners returns the addresses to listen on, but for the quorum's. A broker has at least one.
func (b *Broker) Listeners() []Listener { return b.listeners }

// AdvertisedListeners returns the addresses that others connect to. Each bears the name of one of the Listeners.
func (b *Broker) AdvertisedListeners() []Listener { return b.advertised }

// InterBrokerListener returns the name of the advertised listener on which brokers reach each other.
func (b *Broker) InterBrokerListener() string { return interBrokerListenerName.Of(b) }

// ControlPlaneListener returns the name of the advertised listener kept for the controller, or "".
func (b *Broker) ControlPlaneListener() string { return controlPlaneListenerName.Of(b) }

// ListenerMaxConnections returns the named listener's own connection limit, which applies beside [MaxConnections].
func (b *Broker) ListenerMaxConnections(name string) int {
	if limit, ok := MaxConnections.Prefixed(b, name); ok {
		return limit
	}
	return maxInt
}

var (
	endpoints    = textual("a comma-separated list of NAME://host:port", parseEndpoints)
	protocolMap  = textual("a comma-separated list of NAME:PROTOCOL", parseProtocolMap)
	listenerName = textual("the name of a listener", parseListenerName)
)

// maxListeners keeps the checks of listeners against each other cheap.
const maxListeners = 1000

func parseEndpoints(text string) ([]Listener, error) {
	list, err := parseEach(text, parseEndpoint)
	switch {
	case err != nil:
		return nil, err
	case len(list) == 0:
		return nil, errNotAccepted
	case len(list) > maxListeners:
		return nil, fmt.Errorf("there are more than %d entries", maxListeners)
	}
	for i, l := range list {
		if hasListener(list[:i], l.Name) {
			return nil, fmt.Errorf("entry %d repeats the name of an earlier one", i+1)
		}
	}
	return list, nil
}

func parseEndpoint(text string) (Listener, error) {
	prefix, address, hasPrefix := strings.Cut(text, "://")
	name, err := parseListenerName(prefix)
	if !hasPrefix || err != nil {
		return Listener{}, errors.New("does not begin with a name, such as PLAINTEXT://")
	}
	host, portText, _ := cutHost(address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return Listener{}, errors.New("does not end in a port from 0 to 65535")
	}
	if !isHost(host) {
		return Listener{}, errors.New("has a malformed host")
	}
	return Listener{Name: name, Host: host, Port: int(port)}, nil
}

func parseListenerName(text string) (string, error) {
	text = strings.TrimSpace(text)
	if text == "" || !consistsOf(text, letters+digits+"-_.") {
		return "", errNotAccepted
	}
	return strings.ToUpper(text), nil
}

func parseProtocolMap(text string) (map[string]string, error) {
	protocols := make(map[string]string)
	for i, item := range splitList(text) {
		left, right, _ := strings.Cut(item, ":")
		name, nameErr := parseListenerName(left)
		protocol, protocolErr := pick(strings.TrimSpace(right), kafka.SecurityProtocols...)
		if nameErr != nil || protocolErr != nil {
			return nil, fmt.Errorf("entry %d is not a name, a colon and one of %s", i+1, strings.Join(kafka.SecurityProtocols, ", "))
		}
		protocols[name] = protocol
	}
	return protocols, nil
}

func hasListener(list []Listener, name string) bool {
	return slices.ContainsFunc(list, func(l Listener) bool { return l.Name == name })
}

func (b *Broker) resolveListeners() (err error) {
	if b.listeners, err = b.withProtocols(listeners); err != nil {
		return err
	}
	if b.advertised, err = b.withProtocols(advertisedListeners); err != nil {
		return err
	}
	for i, l := range b.listeners {
		if slices.ContainsFunc(b.listeners[:i], l.collidesWith) {
			return b.invalid(listeners.def, fmt.Sprintf("port %d is used twice; give each listener its own", l.Port))
		}
	}
	b.setAsideControllerListeners()
	if !b.IsBroker() {
		b.listeners, b.advertised = nil, nil
		return nil
	}
	if len(b.advertised) == 0 {
		return b.invalid(advertisedListeners.def, "a broker needs a listener beside those in controller.listener.names")
	}
	for _, l := range b.advertised {
		if !hasListener(b.listeners, l.Name) {
			return b.invalid(advertisedListeners.def, fmt.Sprintf("nothing listens for %s; add it to listeners", printable(l.Name)))
		}
		if l.Host == "0.0.0.0" {
			return b.invalid(advertisedListeners.def, "clients cannot connect to 0.0.0.0; set advertised.listeners to an address that they can reach")
		}
	}
	return b.checkListenerRoles()
}

// protocolOf follows Kafka: a controller listener is in the default map, unless some listener is secured.
func (b *Broker) protocolOf(name string) (protocol string, ok bool) {
	protocols := listenerSecurityProtocolMap.Of(b)
	if protocol, ok = protocols[name]; ok || b.isSet(listenerSecurityProtocolMap.def) || !b.isControllerListener(name) {
		return protocol, ok
	}
	return kafka.Plaintext, !slices.ContainsFunc(listeners.Of(b), func(l Listener) bool { return l.Name != kafka.Plaintext && protocols[l.Name] != "" })
}

// knowsListener reports whether settings with the prefix of that name have an effect.
func (b *Broker) knowsListener(name string) bool {
	return hasListener(b.securedListeners(), name) || b.isControllerListener(name)
}

func (b *Broker) withProtocols(s Setting[[]Listener]) ([]Listener, error) {
	list := slices.Clone(s.Of(b))
	for i, l := range list {
		protocol, ok := b.protocolOf(l.Name)
		if !ok {
			return nil, b.invalid(s.def, fmt.Sprintf(
				"listener %[1]s has no security protocol; add %[1]s:PLAINTEXT to listener.security.protocol.map", printable(l.Name)))
		}
		list[i].Protocol = protocol
	}
	return list, nil
}

// collidesWith follows Kafka: two listeners share a port only as an IPv4 and an IPv6 address.
func (l Listener) collidesWith(other Listener) bool {
	if l.Port == 0 || l.Port != other.Port {
		return false
	}
	ours, ourErr := netip.ParseAddr(l.Host)
	theirs, theirErr := netip.ParseAddr(other.Host)
	return ourErr != nil || theirErr != nil || ours.Is4() == theirs.Is4()
}

func (b *Broker) checkListenerRoles() error {
	names := make([]string, len(b.advertised))
	for i, l := range b.advertised {
		names[i] = l.Name
	}
	choices := printable(strings.Join(names, ", "))
	between, control := b.InterBrokerListener(), b.ControlPlaneListener()
	switch {
	case b.isSet(interBrokerListenerName.def) && b.isSet(securityInterBrokerProtocol.def):
		return b.invalid(securityInterBrokerProtocol.def, "inter.broker.listener.name is set too; remove one of them")
	case !slices.Contains(names, between):
		return b.invalid(interBrokerListenerName.def, "no advertised listener has this name; set inter.broker.listener.name to one of "+choices)
	case control != "" && !slices.Contains(names, control):
		return b.invalid(controlPlaneListenerName.def, "no advertised listener has this name; use one of "+choices)
	case control == between:
		return b.invalid(controlPlaneListenerName.def, "this is the inter-broker listener; name another, or remove the setting")
	}
	return nil
}
