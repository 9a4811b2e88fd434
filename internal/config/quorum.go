package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Quorum is a node's part in a cluster without ZooKeeper.
type Quorum struct {
	Node   int32
	Voters []Voter // at least one
	// IsVoter says that the node has the role controller, and so a Listener. Advertised is that one's namesake.
	IsVoter              bool
	Listener, Advertised Listener
	// BrokerListener is the one between brokers. It is empty if the node is no broker.
	BrokerListener string
	SessionTimeout time.Duration

	Dir     string // metadata.log.dir
	LogDirs []string

	// With neither SecretFile nor TLS, the quorum is open to all, as the listener between brokers then is.
	SecretFile string
	TLS        *ListenerSecurity
	SuperUsers []string
	HasACLs    bool
}

// ListedAddress returns the address that the list of voters gives this node, or "".
func (q Quorum) ListedAddress() string {
	if i := slices.IndexFunc(q.Voters, func(v Voter) bool { return v.ID == q.Node }); i >= 0 {
		return q.Voters[i].Address
	}
	return ""
}

// IsSoleVoter reports whether the node is a broker, and all of the quorum that its settings list. It may then be the whole cluster.
func (b *Broker) IsSoleVoter() bool {
	return b.quorum.IsVoter && b.IsBroker() && len(b.quorum.Voters) == 1
}

// Fitted returns a count of replicas for an internal topic. A sole voter lowers the default to the brokers that there are.
func (b *Broker) Fitted(replicas Setting[int], brokers int) int {
	if b.IsSoleVoter() && !b.isSet(replicas.def) {
		return min(replicas.Of(b), max(brokers, 1))
	}
	return replicas.Of(b)
}

// OnQuorum reports whether the metadata is in the quorum.
func (b *Broker) OnQuorum() bool { return len(processRoles.Of(b)) > 0 }

// IsBroker is false for a node that is only a voter.
func (b *Broker) IsBroker() bool {
	return !b.OnQuorum() || slices.Contains(processRoles.Of(b), brokerRole)
}

// Quorum returns the settings of a node that is [Broker.OnQuorum].
func (b *Broker) Quorum() Quorum {
	q := b.quorum
	if q.SecretFile == "" && strings.HasSuffix(q.Listener.Protocol, "SSL") {
		q.TLS = new(b.securityOf(q.Listener))
		q.TLS.SASL, q.TLS.ClientAuth, q.TLS.DialsBrokers = false, "required", true
	}
	return q
}

func (b *Broker) isControllerListener(name string) bool {
	return slices.Contains(controllerListenerNames.Of(b), name)
}

// checkRoles comes before the listeners are resolved, as their faults could be mere consequences.
func (b *Broker) checkRoles() error {
	switch {
	case !b.OnQuorum():
		return nil
	case ZookeeperConnect.Of(b) != "":
		return b.invalid(processRoles.def, "zookeeper.connect is set too; a cluster has ZooKeeper or a quorum, so remove one of them")
	case BrokerID.Of(b) < 0:
		return b.invalid(processRoles.def, "the node has no id; set node.id")
	case len(controllerListenerNames.Of(b)) == 0:
		return b.invalid(processRoles.def, "set controller.listener.names too, for example to CONTROLLER")
	case len(quorumVoters.Of(b))+len(quorumBootstrapServers.Of(b)) == 0:
		return b.invalid(processRoles.def, "no voter is named; set controller.quorum.voters, for example to 1@a:9093,2@b:9093,3@c:9093")
	case b.isControllerListener(b.InterBrokerListener()) && b.IsBroker():
		return b.invalid(controllerListenerNames.def, "this is the listener between brokers; give the quorum one of its own")
	}
	return nil
}

// setAsideControllerListeners takes them from among the broker's.
func (b *Broker) setAsideControllerListeners() {
	if !b.OnQuorum() {
		return
	}
	name := controllerListenerNames.Of(b)[0]
	take := func(list *[]Listener) (first Listener) {
		if i := slices.IndexFunc(*list, func(l Listener) bool { return l.Name == name }); i >= 0 {
			first = (*list)[i]
		}
		*list = slices.DeleteFunc(*list, func(l Listener) bool { return b.isControllerListener(l.Name) })
		return first
	}
	b.quorum.Listener = take(&b.listeners)
	b.quorum.Advertised = cmp.Or(take(&b.advertised), b.quorum.Listener)
}

func (b *Broker) resolveQuorum() error {
	if !b.OnQuorum() {
		return nil
	}
	q := &b.quorum
	q.Node, q.IsVoter, q.Voters = int32(BrokerID.Of(b)), slices.Contains(processRoles.Of(b), controllerRole), quorumVoters.Of(b)
	if len(q.Voters) == 0 {
		q.Voters = quorumBootstrapServers.Of(b)
	}
	if b.IsBroker() {
		q.BrokerListener, q.LogDirs = b.InterBrokerListener(), b.LogDirs()
	}
	q.Dir, q.SessionTimeout = cmp.Or(metadataLogDir.Of(b), b.LogDirs()[0]), SessionTimeout.Of(b)
	q.SecretFile, q.SuperUsers, q.HasACLs = quorumSecretFile.Of(b), SuperUsers.Of(b), AuthorizerClassName.Of(b) != ""

	name := controllerListenerNames.Of(b)[0]
	protocol, known := b.protocolOf(name)
	switch {
	case !known:
		return b.invalid(controllerListenerNames.def, fmt.Sprintf(
			"listener %[1]s has no security protocol; add %[1]s:PLAINTEXT to listener.security.protocol.map", printable(name)))
	case q.IsVoter && q.Listener.Port == 0:
		return b.invalid(controllerListenerNames.def, fmt.Sprintf(
			"a voter must listen there, on a fixed port; add %s://:9093 to listeners", printable(name)))
	case !q.IsVoter && slices.ContainsFunc(q.Voters, func(v Voter) bool { return v.ID == q.Node }):
		return b.invalid(quorumVoters.def, "this node is among them; add controller to process.roles, or give the node another node.id")
	}
	q.Listener.Name, q.Listener.Protocol = name, protocol
	return b.checkQuorumIsSecured()
}

// checkQuorumIsSecured holds that the quorum, which has every credential and ACL, is no easier to enter than a broker.
func (b *Broker) checkQuorumIsSecured() error {
	own := b.quorum.Listener.Protocol
	between, known := b.protocolOf(b.InterBrokerListener())
	if b.quorum.SecretFile != "" || strings.HasSuffix(own, "SSL") || own == kafka.Plaintext && (!known || between == kafka.Plaintext) {
		return nil
	}
	return b.invalid(controllerListenerNames.def, "the cluster is secured, and its quorum would be open to all, as that speaks no SASL; "+
		"make this listener SSL, or give every node the same millrace.quorum.secret.file, with what `openssl rand -hex 32` prints")
}

// settleQuorumKeys drops the quorum's settings if the node has no role, and otherwise adds the images' own variables.
func (l *loader) settleQuorumKeys(environ []string) {
	const bitnamiClusterID = "kraft.cluster.id"
	if l.wantsQuorum = l.given[processRoles.Key()].text != ""; !l.wantsQuorum {
		var dropped []string
		for _, key := range QuorumKeys {
			if l.given[key].text != "" {
				dropped = append(dropped, key)
			}
			delete(l.given, key)
		}
		l.reportIgnoredKeys("they apply only with process.roles", dropped)
		return
	}
	variable, _ := lookUpEnv(environ, "CLUSTER_ID")
	for _, g := range []given{l.given[bitnamiClusterID], {text: variable, origin: variableOrigin("CLUSTER_ID")}} {
		if l.given[ClusterID.Key()].text == "" && g.text != "" {
			l.set(ClusterID.Key(), g.text, g.origin)
		}
	}
	delete(l.given, bitnamiClusterID)
}

// ReadSecrets returns the lines of millrace.quorum.secret.file that are neither empty nor comments.
func (q Quorum) ReadSecrets() ([]string, error) {
	const shortest = 32 // Anyone who can connect learns enough to try guesses at home.
	text, err := readText(q.SecretFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", quorumSecretFile.Key(), err)
	}
	var secrets []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") { // A rule of hashes is long enough to pass for a secret.
			secrets = append(secrets, strings.Fields(line)...)
		}
	}
	if len(secrets) == 0 || slices.ContainsFunc(secrets, func(s string) bool { return len(s) < shortest }) {
		return nil, fmt.Errorf("%s: each line of %s must be a secret of at least %d characters without spaces; `openssl rand -hex 32` prints one",
			quorumSecretFile.Key(), printable(q.SecretFile), shortest)
	}
	return secrets, nil
}
