// Package faults makes the one list of what is wrong with a broker's logs and directories, from which the health
// routes, the metrics, the console and the commands all draw. It keeps no state, and never waits for a disk.
package faults

import (
	"errors"
	"iter"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// Source is the parts of a broker that know of faults.
type Source struct {
	Engine   *engine.Engine
	Replicas *replica.Manager
	Metadata *metadata.Cache
}

// Report lists the faults of the directories, and those of the replicas of these topics, or else of all.
func (s *Source) Report(topics ...string) health.Report {
	wanted := map[string]bool{}
	for _, topic := range topics {
		wanted[topic] = true
	}
	report := health.Collect(func(yield func(health.Fault) bool) {
		for f := range s.all() {
			if (len(wanted) == 0 || f.Partition == nil || wanted[f.Topic]) && !yield(f) {
				return
			}
		}
	})
	for i, f := range report.Faults {
		f = s.advise(f)
		f.Cause, f.Next = errcode.Clip(f.Cause), errcode.Clip(f.Next)
		report.Faults[i] = f
	}
	return report
}

// all leaves out a replica's refusal of its role where the engine has given the reason for it.
func (s *Source) all() iter.Seq[health.Fault] {
	return func(yield func(health.Fault) bool) {
		stalledDirs, faultyLogs := map[string]bool{}, map[kafka.Partition]bool{}
		for f := range s.Engine.Faults() {
			if f.Kind == health.Stalled {
				stalledDirs[f.Dir] = true
			} else if f.Partition != nil && f.Kind != health.Uncleanable && f.Kind != health.Unscrubbed {
				faultyLogs[*f.Partition] = true
			}
			if !yield(f) {
				return
			}
		}
		for f := range s.Replicas.Faults() {
			log, err := s.Engine.Log(*f.Partition)
			if err == nil {
				f.Dir = log.Dir()
			}
			explained := errors.Is(err, engine.ErrOffline) || stalledDirs[f.Dir] || f.Kind == health.Offline && faultyLogs[*f.Partition]
			if !explained && !yield(f) {
				return
			}
		}
	}
}
