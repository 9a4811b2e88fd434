package replica

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/wire"
)

// A log that was found to end below its own high watermark is short, as is one made in place of a lost one.
// Our controller elects it only after comparing it with the others, and marks it as recovering.
// Kafka's would simply elect it, so the replica itself refuses.

var errLogShort = errors.New("its log has lost committed records that another replica may have")

func isShort(log *engine.Log) bool { return log.Replica().Shortfall() != engine.Shortfall{} }

// checkShort says why a short log must refuse a role.
func (f *fitness) checkShort(log *engine.Log, role *Role) error {
	_, rejoining := f.rejoining[role.ID()]
	if !isShort(log) || rejoining || role.Leader != f.broker || len(role.Replicas) == 1 || role.LeaderRecoveryState != 0 {
		return nil
	}
	return fmt.Errorf("%w; if none of those is in sync, hold an unclean election to go on from one, "+
		"or remove the file %s/%s and restart to go on from this log", errLogShort, role.ID(), logdir.ShortFile)
}

// tookRole notes when a short log follows from outside the in-sync set. Only catching up can make it electable again.
func (f *fitness) tookRole(log *engine.Log, role *Role) {
	if !isShort(log) {
		delete(f.rejoining, role.ID())
	} else if role.Leader >= 0 && !slices.Contains(role.ISR, f.broker) {
		f.rejoining[role.ID()] = struct{}{}
	}
}

// acceptLoss comes before a log leads, and so becomes the truth.
func (m *Manager) acceptLoss(log *engine.Log) error {
	end := log.Bounds().End
	if lost := log.Replica().Shortfall().HighWatermark - end; lost > 0 {
		m.log.Error("leading without committed records; their offsets will be used again",
			"partition", log.Partition(), "end", end, "lost", lost)
	}
	return log.Replica().ClearShortfall()
}

// LogReport describes the log to a controller that is comparing replicas. It is not found if there is no log.
func (p *Partition) LogReport() (report wire.LogReport, found bool) {
	log, _, idle := p.standing()
	if log == nil || idle != nil {
		return report, false
	}
	replica := log.Replica()
	shortfall := replica.Shortfall()
	report = wire.LogReport{
		Committed:  max(log.Bounds().HighWatermark, shortfall.HighWatermark),
		Incomplete: replica.Incomplete(), Replaced: shortfall.Replaced,
	}
	for epoch, offset := range replica.Epochs(wire.MaxReportedEpochs) {
		report.Epochs = append(report.Epochs, wire.EpochStart{Epoch: epoch, Offset: offset})
	}
	return report, true
}
