package isr

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// script drives a Leader as a partition does. Broker 1 leads, and members may lag by 10 s.
//
//	lead replicas=(..) isr=(..) [end=N] [mark=N] [min-isr=N] [recovering]
//	append n=N
//	fetch id=N offset=N [broker-epoch=N] [after-call=N]
//	call number=N        calls the roll
//	wait for=DURATION    lets time pass, and looks for members that lag
//	confirm | refuse     is the controller's answer
//
// Each prints the state afterwards.
type script struct {
	leader    *Leader
	now       time.Time
	end, mark int64
	minISR    int
	call      uint64
}

func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Helper()
		s := &script{now: time.Unix(1_900_000_000, 0)}
		datadriven.RunTest(t, path, s.run)
	})
}

func (s *script) run(t *testing.T, d *datadriven.TestData) string {
	t.Helper()
	switch d.Cmd {
	case "lead":
		s.end, s.mark, s.minISR, s.call = 0, 0, 1, 0
		d.MaybeScanArgs(t, "end", &s.end)
		d.MaybeScanArgs(t, "mark", &s.mark)
		d.MaybeScanArgs(t, "min-isr", &s.minISR)
		assignment := Assignment{Self: 1, Replicas: ids(t, d, "replicas"), ISR: ids(t, d, "isr"), Recovering: d.HasArg("recovering")}
		s.leader = NewLeader(assignment, s.end, 10*time.Second, s.now)
		s.leader.ProposeRecovered()
	case "append":
		var n int64
		d.ScanArgs(t, "n", &n)
		s.leader.Appended(s.end, s.now)
		s.end += n
	case "fetch":
		fetch := Fetch{Follower: ids(t, d, "id")[0], BrokerEpoch: Unknown}
		d.ScanArgs(t, "offset", &fetch.Offset)
		d.MaybeScanArgs(t, "broker-epoch", &fetch.BrokerEpoch)
		if !s.leader.Fetched(fetch, s.mark, s.end, s.now) {
			return "rejected"
		}
		if s.leader.Follower(fetch.Follower).LostRecords() {
			s.leader.ProposeShrink(s.end, s.now)
		}
		s.leader.ProposeJoin(fetch.Follower, s.mark, s.now)
		var afterCall uint64
		d.MaybeScanArgs(t, "after-call", &afterCall)
		s.leader.Follower(fetch.Follower).Answer(afterCall, s.now)
	case "call":
		d.ScanArgs(t, "number", &s.call)
		s.leader.CallRoll(s.call, s.now)
	case "wait":
		var duration time.Duration
		d.ScanArgs(t, "for", &duration)
		s.now = s.now.Add(duration)
		s.leader.ProposeRecovered()
		s.leader.ProposeShrink(s.end, s.now)
	case "confirm":
		s.leader.Confirm(s.leader.proposal.ISR, s.leader.proposal.PartitionEpoch+1, false, s.now)
	case "refuse":
		s.leader.Withdraw(s.now)
	default:
		d.Fatalf(t, "unknown command %q", d.Cmd)
	}
	return s.advance()
}

func (s *script) advance() string {
	mark, enough := s.leader.HighWatermark(s.end, s.minISR, s.now)
	if enough {
		s.mark = max(s.mark, mark)
	}
	state := fmt.Sprintf("end %d, mark %d, isr %v", s.end, s.mark, s.leader.committed)
	if !enough {
		state += ", too few"
	}
	if s.leader.recovering {
		state += ", recovering"
	}
	if s.call > 0 {
		state += fmt.Sprintf(", all present %t", s.leader.AllPresent(s.call, s.end))
	}
	if p := s.leader.proposal; p != nil {
		state += fmt.Sprintf(", proposes %v at version %d", p.ISR, p.PartitionEpoch)
		if p.JoiningEpoch != Unknown {
			state += fmt.Sprintf(" for broker epoch %d", p.JoiningEpoch)
		}
	}
	return state
}

func ids(t *testing.T, d *datadriven.TestData, key string) (ids []int32) {
	t.Helper()
	arg, _ := d.Arg(key)
	for _, text := range arg.Vals {
		id, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			d.Fatalf(t, "%s: %v", key, err)
		}
		ids = append(ids, int32(id))
	}
	return ids
}
