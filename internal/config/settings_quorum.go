package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

const quorum section = "Quorum"

const (
	brokerRole     = "broker"
	controllerRole = "controller"
	// MaxVoters is far above any useful number, as each voter slows every write.
	MaxVoters = 15
)

// How nodes keep a cluster's metadata among themselves. The unexported ones are read through [Broker.Quorum].
var (
	processRoles = declare(quorum, "process.roles", roles, "",
		"Puts the node in a cluster without ZooKeeper: as a broker, as a voter of the quorum (controller), or as both.")
	quorumVoters = declare(quorum, "controller.quorum.voters", voterList("id@host:port", parseVoter), "",
		"The voters, with the addresses of their controller listeners. These found the quorum; `millrace quorum` changes it later.")
	quorumBootstrapServers = declare(quorum, "controller.quorum.bootstrap.servers", voterList("host:port", parseVoterAddress), "",
		"The same without ids. It counts only if controller.quorum.voters is not set.")
	controllerListenerNames = declare(quorum, "controller.listener.names", listenerNames, "",
		"The listener that carries all of the quorum's traffic. Only the first name is used.")
	metadataLogDir = declare(quorum, "metadata.log.dir", anyText, "",
		"Where the node keeps its part of the quorum. If not set, the first log directory.")
	quorumSecretFile = declare(quorum, "millrace.quorum.secret.file", anyText, "",
		"A file with a secret that all nodes share. It secures the quorum in place of the controller listener's TLS stores.")
	ClusterID = declare(quorum, "cluster.id", clusterID, "",
		"The id that a new cluster gets, and an existing one must have. The variable CLUSTER_ID sets it too. If not set, any.")
	SessionTimeout = declare(quorum, "broker.session.timeout.ms", intMillisFrom(1), "",
		"How long the quorum may hear nothing from this broker before it counts as dead. One whose port refuses counts at once.",
	).orElse(ZookeeperSessionTimeout)
)

var (
	roles = textual("broker, controller, or both with a comma between", func(text string) ([]string, error) {
		list, err := parseEach(text, func(item string) (string, error) { return pick(item, brokerRole, controllerRole) })
		if err != nil || len(list) == 0 {
			return nil, errNotAccepted
		}
		return list, nil
	})
	listenerNames = textual("a comma-separated list of listener names", func(text string) ([]string, error) {
		return parseEach(text, parseListenerName)
	})
	clusterID = textual("letters, digits, hyphens and underscores", func(text string) (string, error) {
		if len(text) > 100 || !consistsOf(text, letters+digits+"-_") {
			return "", errNotAccepted
		}
		return text, nil
	})
)

// UnknownNode is the id of a voter that the settings know only by its address.
const UnknownNode = -1

// Voter is a member of the quorum as the settings name it.
type Voter struct {
	ID      int32
	Address string // host:port
}

func voterList(form string, parse func(string) (Voter, error)) kind[[]Voter] {
	return textual("a comma-separated list of "+form, func(text string) ([]Voter, error) {
		list, err := parseEach(text, parse)
		if err != nil {
			return nil, err
		}
		if len(list) > MaxVoters {
			return nil, fmt.Errorf("there are more than %d entries", MaxVoters)
		}
		for i, v := range list {
			if slices.ContainsFunc(list[:i], func(other Voter) bool { return other.Address == v.Address || v.ID >= 0 && other.ID == v.ID }) {
				return nil, fmt.Errorf("entry %d repeats the id or the address of an earlier one", i+1)
			}
		}
		return list, nil
	})
}

func parseVoter(text string) (Voter, error) {
	number, address, _ := strings.Cut(text, "@")
	id, err := strconv.ParseUint(strings.TrimSpace(number), 10, 31)
	if err != nil {
		return Voter{}, errors.New("does not begin with a node's id and @")
	}
	v, err := parseVoterAddress(strings.TrimSpace(address))
	return Voter{int32(id), v.Address}, err
}

func parseVoterAddress(text string) (Voter, error) {
	if _, address, named := strings.Cut(text, "://"); named { // Kafka passes over a listener's name
		text = address
	}
	host, portText, _ := cutHost(text)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return Voter{}, errors.New("does not end in a port from 1 to 65535")
	}
	if !isHost(host) {
		return Voter{}, errors.New("has a malformed host")
	}
	return Voter{UnknownNode, net.JoinHostPort(strings.ToLower(host), strconv.FormatUint(port, 10))}, nil
}
