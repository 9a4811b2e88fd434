package faults

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/health"
)

// Scrub says how far the check of these topics' logs, or else of all, has come since the ticket was given.
// It asks for the checks that are lacking, so a scrub outlasts a restart, and takes in a log that is moved or copied anew.
func (s *Source) Scrub(ticket health.ScrubTicket, topics []string) *health.ScrubProgress {
	now, mended := time.Now().UnixNano(), s.Engine.ScrubStatus().Mended
	fresh := ticket.BeganNs <= 0 || ticket.BeganNs > now // the second if the clock was set back
	if fresh {
		ticket = health.ScrubTicket{BeganNs: now, Mended: mended}
	}
	progress := &health.ScrubProgress{Ticket: ticket, Mended: max(mended-ticket.Mended, 0)}
	began := time.Unix(0, ticket.BeganNs)
	for _, log := range s.logsOf(topics) {
		size, underWay := log.Size(), log.Scrubbing()
		progress.Logs++
		progress.Bytes += size
		if !log.Scrubbed().Before(began) {
			progress.LogsDone++
			progress.BytesDone += size
		} else if fresh || !underWay {
			s.Engine.Scrub(log.Partition())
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
