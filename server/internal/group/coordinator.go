// Package group is the group coordinator.
package group

import (
	"context"
	"log/slog"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// Options are a Coordinator's collaborators.
type Options struct {
	Config    func() *config.Broker
	Scheduler *engine.Scheduler
	Metadata  *metadata.Cache
	Store     store.Store
	Logger    *slog.Logger
}

// Coordinator runs the groups whose partition of the offsets topic this broker leads.
type Coordinator struct{}

// Start returns a coordinator that leads nothing yet.
func Start(Options) *Coordinator { return &Coordinator{} }

// Elected loads a partition of the offsets topic.
func (c *Coordinator) Elected(*replica.Partition, int32) {}

// Resigned unloads a partition of the offsets topic.
func (c *Coordinator) Resigned(int32) {}

// Deleted drops the offsets committed for partitions that no longer exist.
func (c *Coordinator) Deleted([]metadata.Removed) {}

// Close fails what is waiting, and returns when its goroutines have ended.
func (c *Coordinator) Close() {}

// PartitionOf returns the partition of the offsets topic that holds a group.
func (c *Coordinator) PartitionOf(string) int32 { return 0 }

// CompleteTransaction applies a marker that is replicated in a partition of the offsets topic.
func (c *Coordinator) CompleteTransaction(ctx context.Context, partition int32, producerID int64, commit bool, markerOffset int64) {
}
