// Package txn is the transaction coordinator.
package txn

import (
	"log/slog"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/producerid"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// Options are a Coordinator's collaborators.
type Options struct {
	Config      func() *config.Broker
	Scheduler   *engine.Scheduler
	Metadata    *metadata.Cache
	ProducerIDs *producerid.Source
	// Connect opens a link to a broker, this one included.
	Connect func(broker int32) peer.Link
	Logger  *slog.Logger
}

// Coordinator runs the transactions whose partition of the state topic this broker leads.
type Coordinator struct{}

// Start returns a coordinator that leads nothing yet.
func Start(Options) *Coordinator { return &Coordinator{} }

// Elected loads a partition of the state topic.
func (c *Coordinator) Elected(*replica.Partition, int32) {}

// Resigned unloads a partition of the state topic.
func (c *Coordinator) Resigned(int32) {}

// Close fails what is waiting, and returns when its goroutines have ended.
func (c *Coordinator) Close() {}
