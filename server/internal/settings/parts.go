package settings

import (
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

// The types here hold what one part of the broker needs of the settings that never change while it runs.

// Replication is for hosting partitions.
type Replication struct {
	// MaxLag is how long a follower may be behind and stay in sync.
	MaxLag, StoreSessionTimeout time.Duration
	// MoveThreads is 0 for one for each log directory.
	MoveThreads           int
	AlterPartitionVersion int16
	Fetcher               Fetcher
}

// Fetcher is for a follower's requests.
type Fetcher struct {
	Version                                       int16
	MaxWait, MaxBackoff                           time.Duration
	MinBytes, PartitionMaxBytes, ResponseMaxBytes int32
}

// ReplicationOf picks them from c.
func ReplicationOf(c *config.Broker) Replication {
	return Replication{
		MaxLag:                config.ReplicaLagTimeMax.Of(c),
		StoreSessionTimeout:   config.SessionTimeout.Of(c),
		MoveThreads:           config.NumReplicaAlterLogDirsThreads.Of(c),
		AlterPartitionVersion: c.InterBrokerProtocol().AlterPartition,
		Fetcher: Fetcher{
			Version:           c.InterBrokerProtocol().Fetch,
			MaxWait:           config.ReplicaFetchWaitMax.Of(c),
			MaxBackoff:        config.ReplicaFetchBackoff.Of(c),
			MinBytes:          int32(config.ReplicaFetchMinBytes.Of(c)),
			PartitionMaxBytes: int32(config.ReplicaFetchMaxBytes.Of(c)),
			ResponseMaxBytes:  int32(config.ReplicaFetchResponseMaxBytes.Of(c)),
		},
	}
}

// Fetch is for answering Fetch requests.
type Fetch struct {
	MaxBytes, MaxDecompressedBytes    int
	MaxSessions, MaxSessionPartitions int
	// FromFollowers sends consumers to a replica in their own rack.
	FromFollowers bool
}

// FetchOf picks them from c.
func FetchOf(c *config.Broker) Fetch {
	return Fetch{
		MaxBytes:             config.FetchMaxBytes.Of(c),
		MaxDecompressedBytes: config.MaxDecompressedBytes.Of(c),
		MaxSessions:          config.MaxIncrementalFetchSessionCacheSlots.Of(c),
		MaxSessionPartitions: config.MaxFetchSessionPartitions.Of(c),
		FromFollowers:        config.ReplicaSelectorClass.Of(c) == config.RackAwareSelector,
	}
}
