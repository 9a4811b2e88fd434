package node

import (
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

func (b *Broker) startCoordinators() {
	b.groups = group.Start(group.Options{Config: b.config, Scheduler: b.scheduler, Metadata: b.cluster, Store: b.store, Logger: b.log})
	b.onStop(b.groups.Close)
	b.lag = lag.New(lag.Options{Positions: b.groups.Positions, Metadata: b.cluster, Connect: b.peers.Broker, Logger: b.log})
	b.onStop(b.lag.Close)
	b.transactions = txn.Start(txn.Options{
		Config: b.config, Scheduler: b.scheduler, Metadata: b.cluster, Store: b.store,
		ProducerIDs: b.producerIDs, Connect: b.peers.Broker, Logger: b.log,
	})
	b.onStop(b.transactions.Close)
}

// coordinators tells each coordinator which partitions of its topic this broker leads.
type coordinators struct{ broker *Broker }

func (c coordinators) Elected(p *replica.Partition, leaderEpoch int32) {
	switch p.ID().Topic {
	case metadata.OffsetsTopic:
		c.broker.groups.Elected(p, leaderEpoch)
	case metadata.TransactionsTopic:
		c.broker.transactions.Elected(p, leaderEpoch)
	}
}

func (c coordinators) Resigned(id kafka.Partition) {
	switch id.Topic {
	case metadata.OffsetsTopic:
		c.broker.groups.Resigned(id.Index)
	case metadata.TransactionsTopic:
		c.broker.transactions.Resigned(id.Index)
	}
}
