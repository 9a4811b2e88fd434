package faults

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
)

// advise fills in the operator's next step.
func (s *Source) advise(f health.Fault) health.Fault {
	switch f.Kind {
	case health.DirOffline:
		f.Next = health.ReplaceDisk
	case health.Stalled:
		f.Next = "look at the device and the kernel's log; the directory serves again once its disk answers"
	case health.DiskFull:
		f.Next = "free some space: delete records, lower retention, or move partitions to another disk"
	case health.Abandoned:
		f.Next = "if this stays, restart the broker, which recovers the log"
	case health.Offline:
		// A refusal that needs an operator ends in its own advice.
		cause, advice, found := strings.Cut(f.Cause, "; ")
		f.Next = "remove the cause; if the replica stays offline, restart the broker"
		if found {
			f.Cause, f.Next = cause, advice
		}
	case health.Stuck:
		f.Next = "look for a full disk here, and for damage at the leader with `millrace log verify --topic " + f.Topic + "`"
	case health.Unscrubbed:
		f.Next = "remove the cause; the segment is checked again within an hour, or now with `millrace log verify --topic " + f.Topic + "`"
	case health.Uncleanable:
		f.Next = "remove the cause, and compaction tries again by itself; until then the log grows"
	default:
		f.Next = s.adviseOnLoss(f)
	}
	return f
}

// adviseOnLoss is for a log that lacks records, which another replica may have.
func (s *Source) adviseOnLoss(f health.Fault) string {
	path := filepath.Join(f.Dir, f.Partition.String())
	state := s.Metadata.Partition(*f.Partition)
	alone := state == nil || len(state.Replicas) < 2
	repair := fmt.Sprintf("stop the broker and run `millrace log repair --accept-loss %s`", path)
	const copyAnew = "it is copied again once another replica leads; if none is in sync, bring one back, or "
	switch {
	case f.Kind == health.Incomplete && alone:
		return fmt.Sprintf("no other replica has the records; to accept that, stop the broker and remove %s",
			filepath.Join(path, logdir.IncompleteFile))
	case f.Kind == health.Incomplete:
		return "bring another replica into sync; this one is then copied again from it"
	case alone:
		return "no other replica has the records; to give them up, " + repair
	case f.Kind == health.Damaged && s.noPeerHas(*f.Partition):
		return "no replica that is up has the records; bring the others back or, to give the records up, " + repair
	case f.Kind == health.Damaged:
		return "wait: it is being mended from another replica"
	default:
		return copyAnew + "give up records with `millrace cluster elect " + f.Topic + " --unclean`"
	}
}

func (s *Source) noPeerHas(id kafka.Partition) bool {
	p, err := s.Replicas.Partition(id)
	return err != nil || p.Healing().Stuck()
}
