package classic

import "encoding/binary"

// ConsumerProtocol is the protocol type of consumers, the only one whose metadata a broker reads.
const ConsumerProtocol = "consumer"

// Member is a member as its leader or an operator sees it.
type Member struct {
	Caller
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

// Description is a group as an operator sees it. Only a stable one shows its protocol, metadata and assignments.
type Description struct {
	State                  State
	ProtocolType, Protocol string
	Members                []Member
}

// Describe returns the group's description.
func (g *Group) Describe() Description {
	d := Description{State: g.state, ProtocolType: g.protocolType, Members: g.roster(g.state == Stable)}
	if g.state == Stable {
		d.Protocol = g.protocol
	}
	return d
}

func (g *Group) roster(detailed bool) []Member {
	roster := make([]Member, len(g.members))
	for i, m := range g.bySeniority() {
		roster[i] = Member{Caller: Caller{m.id, m.instanceID}, ClientID: m.ClientID, ClientHost: m.ClientHost}
		if detailed {
			roster[i].Metadata, _ = m.metadata(g.protocol)
			roster[i].Assignment = m.assignment
		}
	}
	return roster
}

// Subscriptions returns the topics that the members consume, unless some member's metadata does not tell.
func (g *Group) Subscriptions() (topics map[string]bool, known bool) {
	if g.protocolType != ConsumerProtocol {
		return nil, false
	}
	topics = map[string]bool{}
	for _, m := range g.members {
		metadata, offered := m.metadata(g.protocol)
		if !offered {
			metadata = m.Protocols[0].Metadata
		}
		if !readSubscription(metadata, topics) {
			return nil, false
		}
	}
	return topics, true
}

// readSubscription reads what every version of a consumer's metadata begins with: a version, then the topics.
func readSubscription(metadata []byte, topics map[string]bool) bool {
	const headerBytes, lengthBytes = 6, 2
	if len(metadata) < headerBytes {
		return false
	}
	count, rest := binary.BigEndian.Uint32(metadata[2:]), metadata[headerBytes:]
	for range count {
		if len(rest) < lengthBytes {
			return false
		}
		end := lengthBytes + int(binary.BigEndian.Uint16(rest))
		if end > len(rest) {
			return false
		}
		if name := rest[lengthBytes:end]; !topics[string(name)] {
			topics[string(name)] = true
		}
		rest = rest[end:]
	}
	return true
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members) }
