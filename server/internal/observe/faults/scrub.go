package faults

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// Scrub says how far the check of these topics' logs, or else of all, has come since the ticket was given.
// It starts one if the ticket is not of this run of the broker.
func (s *Source) Scrub(ticket health.ScrubTicket, topics []string) *health.ScrubProgress {
	logs := s.logsOf(topics)
	if now := time.Now().UnixNano(); ticket.BeganNs < s.Started.UnixNano() || ticket.BeganNs > now {
		ticket = health.ScrubTicket{BeganNs: now}
		s.startScrub(logs)
	}
	progress := &health.ScrubProgress{Ticket: ticket, Logs: len(logs)}
	began := time.Unix(0, ticket.BeganNs)
	for _, log := range logs {
		size := log.Size()
		progress.Bytes += size
		if !log.Scrubbed().Before(began) {
			progress.LogsDone++
			progress.BytesDone += size
		}
	}
	return progress
}

func (s *Source) logsOf(topics []string) []*engine.Log {
	slices.Sort(topics)
	return slices.DeleteFunc(s.Engine.Logs(), func(log *engine.Log) bool {
		_, found := slices.BinarySearch(topics, log.Partition().Topic)
		return len(topics) > 0 && !found
	})
}

func (s *Source) startScrub(logs []*engine.Log) {
	partitions := make([]kafka.Partition, len(logs))
	for i, log := range logs {
		partitions[i] = log.Partition()
	}
	if len(partitions) > 0 { // none would mean all
		s.Engine.Scrub(partitions...)
	}
}
