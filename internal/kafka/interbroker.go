package kafka

import (
	"slices"
	"strings"
)

// Protocol is what one inter.broker.protocol.version has brokers say to each other.
//
// A cluster pinned to a version may still hold brokers of that Kafka release, so
// a Protocol has only what that release understands. It limits what a broker
// sends and stores, never what it accepts.
//
// The rest is the same from 2.8 to 3.9: ControlledShutdown v3, WriteTxnMarkers
// v1, the ListOffsets v4 of a follower, truncation by Fetch's diverging epoch,
// the broker and topic znodes, and the other records of the two internal topics.
type Protocol struct {
	// The versions of requests, which are sent without asking what the peer supports.
	LeaderAndISR, UpdateMetadata, StopReplica, Fetch, AlterPartition int16

	// FeaturesNode is the format of /feature.
	FeaturesNode int
	// ControllerGrantsProducerIDs is false where each broker takes its blocks from the store (KIP-730).
	ControllerGrantsProducerIDs bool
	// LeaderRecovery marks a partition as recovering after an unclean election (KIP-704).
	LeaderRecovery bool
	// EveryBrokerVerifies is false where a transaction coordinator may be too old to verify a write (KIP-890).
	EveryBrokerVerifies bool
	// FormatTwoOnly is false where Kafka still obeys log.message.format.version (KIP-724).
	FormatTwoOnly bool
	// TaggedOffsets is false where Kafka cannot load a committed offset of version 4, which has tags (KIP-915).
	TaggedOffsets bool
	// Newest is false on a cluster that is pinned to an older version, which is offered no [Features].
	Newest bool
}

// OldestProtocol is the first release that can be honoured. Before it topics have no ids.
const OldestProtocol = "2.8"

// protocolStep is a version, with what sets it apart from the one before.
type protocolStep struct {
	name   string
	change func(*Protocol)
}

var protocolSteps = []protocolStep{
	{"2.8-IV0", func(p *Protocol) {
		*p = Protocol{LeaderAndISR: 4, UpdateMetadata: 6, StopReplica: 3, Fetch: 12, AlterPartition: 0, FeaturesNode: 1}
	}},
	{"2.8-IV1", func(p *Protocol) { p.LeaderAndISR, p.UpdateMetadata = 5, 7 }},
	{"3.0-IV0", func(p *Protocol) { p.ControllerGrantsProducerIDs = true }},
	{"3.0-IV1", func(p *Protocol) { p.FormatTwoOnly = true }},
	{"3.1-IV0", func(p *Protocol) { p.Fetch = 13 }},
	{"3.2-IV0", func(p *Protocol) { p.LeaderAndISR, p.AlterPartition, p.LeaderRecovery = 6, 1, true }},
	{"3.3-IV0", func(p *Protocol) { p.FeaturesNode = 2 }},
	{"3.3-IV1", nil},
	{"3.3-IV2", nil},
	{"3.3-IV3", func(p *Protocol) { p.AlterPartition = 2 }},
	{"3.4-IV0", func(p *Protocol) { p.LeaderAndISR, p.UpdateMetadata, p.StopReplica = 7, 8, 4 }},
	{"3.5-IV0", func(p *Protocol) { p.Fetch, p.TaggedOffsets = 14, true }},
	{"3.5-IV1", func(p *Protocol) { p.Fetch, p.AlterPartition = 15, 3 }},
	{"3.5-IV2", nil},
	{"3.6-IV0", func(p *Protocol) { p.EveryBrokerVerifies = true }},
	{"3.6-IV1", nil},
	{"3.6-IV2", nil},
	{"3.7-IV0", nil},
	{"3.7-IV1", nil},
	{"3.7-IV2", nil},
	{"3.7-IV3", nil},
	{"3.7-IV4", func(p *Protocol) { p.Fetch = 16 }},
	{"3.8-IV0", nil},
	{"3.9-IV0", func(p *Protocol) { p.Fetch, p.Newest = 17, true }},
}

// FindProtocol returns the protocol of a version such as 3.3-IV1. A release, such as 3.3 or 3.3.2, means its last version.
func FindProtocol(version string) (p Protocol, found bool) {
	if parts := strings.Split(version, "."); len(parts) > 2 {
		version = parts[0] + "." + parts[1]
	}
	for i, s := range slices.Backward(protocolSteps) {
		if s.name == version || strings.HasPrefix(s.name, version+"-") {
			return protocolAfter(protocolSteps[:i+1]), true
		}
	}
	return Protocol{}, false
}

func protocolAfter(taken []protocolStep) (p Protocol) {
	for _, s := range taken {
		if s.change != nil {
			s.change(&p)
		}
	}
	return p
}
