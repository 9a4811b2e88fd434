package znode

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
)

// Endpoint is one advertised listener of a broker.
type Endpoint struct {
	Listener, Host string
	Port           int
	Protocol       string
}

// Address returns the endpoint as host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// ProtocolID returns the number of the endpoint's security protocol on the wire, or -1.
func (e Endpoint) ProtocolID() int16 {
	return int16(slices.Index(kafka.SecurityProtocols, e.Protocol))
}

// Broker is the registration of a live broker.
type Broker struct {
	ID        int32
	Endpoints []Endpoint
	Rack      string
	Features  map[string]FeatureRange
	Epoch     int64 // Set by readers: the zxid that created the node, which tells one registration from the next.
	// FirstEpoch is the epoch of the process's first registration, if this is a later one. Kafka
	// neither writes nor reads it.
	FirstEpoch int64
	// LastStop and MinISR, the broker's default for min.insync.replicas, are ours too. They are zero if not stated.
	LastStop Stop
	MinISR   int
	// Serves names the newer protocols that the broker can serve. They are not in Features, which Kafka acts on.
	Serves []string
}

// Stop says what a broker's last stop may have done to its logs.
type Stop string

// A broker that does not say, as Kafka, may have lost records in any restart.
const (
	StopUnstated Stop = ""
	// StopIntact means that nothing acknowledged is lost, or that a controller has dealt with it.
	StopIntact  Stop = "intact"
	StopUnclean Stop = "unclean"
)

// RunningSince returns the earliest zxid since which the broker is known not to have restarted.
func (b Broker) RunningSince() int64 { return cmp.Or(b.FirstEpoch, b.Epoch) }

// FeatureRange is the levels of a feature that a broker supports.
type FeatureRange struct {
	Min int16 `json:"min_version"`
	Max int16 `json:"max_version"`
}

// Endpoint returns the broker's endpoint for a listener name.
func (b Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if strings.EqualFold(endpoint.Listener, listener) {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

type brokerJSON struct {
	Version   int                     `json:"version"`
	Host      *string                 `json:"host"`
	Port      int                     `json:"port"`
	Endpoints []string                `json:"endpoints"`
	Protocols map[string]string       `json:"listener_security_protocol_map"`
	JMXPort   int                     `json:"jmx_port"`
	Timestamp json.RawMessage         `json:"timestamp"`
	Rack      string                  `json:"rack,omitempty"`
	Features  map[string]FeatureRange `json:"features"`

	FirstEpoch int64    `json:"millrace_first_epoch,omitempty"`
	LastStop   Stop     `json:"millrace_last_stop,omitempty"`
	MinISR     int      `json:"millrace_min_isr,omitempty"`
	Serves     []string `json:"millrace_serves,omitempty"`
}

// Encode returns the contents of a registration made at the given time.
func (b Broker) Encode(now time.Time) []byte {
	contents := brokerJSON{
		Version: 5, Port: -1, Endpoints: []string{}, Protocols: map[string]string{},
		JMXPort: -1, Timestamp: timestamp(now), Rack: b.Rack, Features: b.Features,
		FirstEpoch: b.FirstEpoch, LastStop: b.LastStop, MinISR: b.MinISR, Serves: b.Serves,
	}
	if contents.Features == nil {
		contents.Features = map[string]FeatureRange{}
	}
	for _, endpoint := range b.Endpoints {
		contents.Endpoints = append(contents.Endpoints, endpoint.Listener+"://"+endpoint.Address())
		contents.Protocols[endpoint.Listener] = endpoint.Protocol
		if contents.Host == nil && endpoint.Protocol == kafka.Plaintext {
			contents.Host, contents.Port = &endpoint.Host, endpoint.Port
		}
	}
	return encodeJSON(contents)
}

// maxFieldBytes bounds a host, listener or rack, so that it always fits a string on the wire.
const maxFieldBytes = 1<<15 - 1

func decodeBroker(data []byte) (Broker, error) {
	contents, err := decodeJSON[brokerJSON](data)
	if err != nil {
		return Broker{}, err
	}
	if contents.Version == 1 && contents.Host != nil {
		contents.Endpoints = []string{kafka.Plaintext + "://" + Endpoint{Host: *contents.Host, Port: contents.Port}.Address()}
	}
	if len(contents.Endpoints) == 0 {
		return Broker{}, malformed("the broker has no endpoints")
	}
	if len(contents.Rack) > maxFieldBytes {
		return Broker{}, malformed("the rack is %d bytes long", len(contents.Rack))
	}
	protocolOf := make(map[string]string, len(contents.Protocols))
	for listener, protocol := range contents.Protocols {
		protocolOf[strings.ToUpper(listener)] = strings.ToUpper(protocol)
	}
	broker := Broker{Rack: contents.Rack, FirstEpoch: contents.FirstEpoch, LastStop: contents.LastStop, MinISR: contents.MinISR}
	if len(contents.Serves) > 0 {
		broker.Serves = contents.Serves
	}
	if len(contents.Features) > 0 {
		broker.Features = contents.Features
	}
	for _, text := range contents.Endpoints {
		endpoint, err := parseEndpoint(text, protocolOf)
		if err != nil {
			return Broker{}, err
		}
		broker.Endpoints = append(broker.Endpoints, endpoint)
	}
	return broker, nil
}

func parseEndpoint(text string, protocolOf map[string]string) (Endpoint, error) {
	listener, address, _ := strings.Cut(text, "://")
	listener = strings.ToUpper(listener)
	host, portText, hostErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if hostErr != nil || portErr != nil || len(listener)+len(host) > maxFieldBytes {
		return Endpoint{}, malformed("endpoint %.100q is not LISTENER://host:port", text)
	}
	// Before version 4 a listener was named after its protocol.
	endpoint := Endpoint{Listener: listener, Host: host, Port: int(port), Protocol: cmp.Or(protocolOf[listener], listener)}
	if endpoint.ProtocolID() < 0 {
		return Endpoint{}, malformed("endpoint %.100q has no known security protocol", text)
	}
	return endpoint, nil
}

// Brokers returns the live brokers in order of id, and an error for each malformed registration.
func Brokers(ctx context.Context, s store.Reader) (brokers []Broker, skipped []error, err error) {
	names, err := Children(ctx, s, BrokersPath)
	if err != nil {
		return nil, nil, err
	}
	pathOf := func(name string) string { return BrokersPath + "/" + name }
	skipped, err = readEach(ctx, s, names, pathOf, func(name string, node store.Node) error {
		id, err := strconv.ParseUint(name, 10, 31)
		if err != nil || decimal(int32(id)) != name {
			return malformed("the name is not a broker id")
		}
		broker, err := decodeBroker(node.Data)
		if err == nil {
			broker.ID, broker.Epoch = int32(id), node.Stat.Czxid
			brokers = append(brokers, broker)
		}
		return err
	})
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, skipped, err
}
