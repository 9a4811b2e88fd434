package node

import (
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/delivery"
)

func (b *Broker) startShareCoordinator() {
	s := b.settings
	b.shares = share.Start(share.Options{
		Scheduler: b.scheduler, Metadata: b.cluster, Store: b.store, Logger: b.log,
		Log: statelog.Settings{
			Partitions: config.ShareStateTopicNumPartitions.Of(s),
			LoadBytes:  config.ShareLoadBufferSize.Of(s), MaxDecompressedBytes: config.MaxDecompressedBytes.Of(s),
		},
		UpdatesPerSnapshot: config.ShareUpdatesPerSnapshot.Of(s),
		WriteTimeout:       config.ShareWriteTimeout.Of(s),
		PruneInterval:      config.ShareStateTopicPruneInterval.Of(s),
		MaxBytes:           config.MaxShareStateBytes.Of(s),
	})
	b.onStop(b.shares.Close)
	b.shareStates = share.NewClient(b.shares, b.id, b.peers.Broker)
	b.onStop(b.shareStates.Close)
}

func (b *Broker) startDelivery() {
	s := b.settings
	b.delivery = delivery.Start(delivery.Options{
		Scheduler: b.scheduler, Metadata: b.cluster, Replicas: b.replicas, States: b.shareStates, Logger: b.log,
		Settings:       func(group string) config.Delivery { return b.groupSettings(group).Delivery },
		LatestSettings: b.ofGroups.Latest,
		MaxSessions:    config.ShareMaxSessions.Of(s),
		MaxFetchBytes:  config.FetchMaxBytes.Of(s),
		MaxBytes:       config.MaxShareDeliveryBytes.Of(s),
		WriteTimeout:   config.ShareWriteTimeout.Of(s),
	})
	b.onStop(b.delivery.Close)
}
