package node

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine"
)

// stalledStepPatience is how long each part gets to stop while a log directory is stalled.
const stalledStepPatience = time.Second

// stopUnlessStalled runs one step of stopping. A part whose goroutines wait for a stalled
// disk cannot end, and is left behind so that the other directories can be closed.
func (b *Broker) stopUnlessStalled(stop func() error) error {
	done := make(chan error, 1)
	go func() { done <- stop() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(stalledStepPatience):
			if b.anyDirStalled() {
				return nil // closing the engine reports it
			}
		}
	}
}

func (b *Broker) anyDirStalled() bool {
	return b.engine != nil && slices.ContainsFunc(b.engine.Dirs(), func(d engine.DirInfo) bool { return d.Stalled > 0 })
}
