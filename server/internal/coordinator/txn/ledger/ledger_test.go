package ledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// TestScripts runs the files in testdata; -rewrite regenerates their output.
// A producer is written id/epoch. The transactional id is "a" unless id= says otherwise.
// A change is stored at once, unless the command has the word hold.
//
//	init [as=P] [fresh=N] [timeout=MS]     add as=P to=(t-0,...)     end as=P [commit]
//	join as=P to=(t-0,...)     end-v2 as=P [commit] [fresh=N]
//	open as=P     marked to=(t-0,...)     complete     stored     refused     show
//	abort-overdue     expire age=MS     advance ms=MS     reload     restore as=P state=N [to=(...)] [version=N] [previous=N]
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Helper()
		s := &script{ledger: New(), log: map[string][]byte{}, nowMs: 1000}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			t.Helper()
			s.t, s.TestData = t, d
			s.out.Reset()
			s.run()
			if s.out.Len() == 0 {
				return "ok"
			}
			return s.out.String()
		})
	})
}

type script struct {
	*datadriven.TestData
	t      *testing.T
	out    strings.Builder
	ledger *Ledger
	log    map[string][]byte // the state topic, compacted
	held   Change
	nowMs  int64
}

func (s *script) run() {
	id := "a"
	s.MaybeScanArgs(s.t, "id", &id)
	switch s.Cmd {
	case "init":
		claim := Claim{Current: s.producer(), TimeoutMs: int32(s.number("timeout", 60000)), FreshID: s.number("fresh", -1)}
		granted, change, err := s.ledger.Init(id, claim, s.nowMs)
		if s.report(change, err); err == nil {
			fmt.Fprintf(&s.out, "granted %d/%d\n", granted.ID, granted.Epoch)
		}
	case "add":
		s.report(s.ledger.Add(id, s.producer(), s.partitions(), s.nowMs))
	case "end":
		s.report(s.ledger.End(id, s.producer(), s.HasArg("commit"), s.nowMs))
	case "join":
		s.report(s.ledger.Join(id, s.producer(), s.partitions(), s.nowMs))
	case "end-v2":
		next, change, err := s.ledger.EndV2(id, s.producer(), s.HasArg("commit"), s.number("fresh", -1), s.nowMs)
		if s.report(change, err); err == nil {
			fmt.Fprintf(&s.out, "next %d/%d\n", next.ID, next.Epoch)
		}
	case "open":
		open, err := s.ledger.Open(id, s.producer())
		if s.report(nil, err); err == nil {
			fmt.Fprintln(&s.out, open)
		}
	case "marked":
		s.ledger.Marked(id, s.partitions())
	case "complete":
		s.reportAll([]Change{s.ledger.Complete(id, s.nowMs)})
	case "abort-overdue":
		s.reportAll(s.ledger.AbortOverdue(s.nowMs))
	case "expire":
		s.reportAll(s.ledger.Expire(s.nowMs - s.number("age", 0)))
	case "stored":
		s.store(s.held)
	case "refused":
		s.ledger.Refused(s.held)
	case "advance":
		s.nowMs += s.number("ms", 0)
	case "restore":
		t := Txn{Producer: s.producer(), State: coordrecord.TxnState(s.number("state", 0)), Partitions: s.partitions()}
		record := t.Record()
		record.ClientVersion = int16(s.number("version", 0))
		if s.HasArg("previous") {
			record.PreviousProducerID = new(s.number("previous", 0))
		}
		s.ledger.Restore(id, &record)
	case "reload":
		s.reload()
	case "show":
		txns := maps.Collect(s.ledger.All())
		for _, id := range slices.Sorted(maps.Keys(txns)) {
			fmt.Fprintln(&s.out, describe(id, s.ledger.Get(id)))
		}
	default:
		s.Fatalf(s.t, "unknown command")
	}
}

func (s *script) number(key string, fallback int64) int64 {
	s.MaybeScanArgs(s.t, key, &fallback)
	return fallback
}

func (s *script) producer() Producer {
	p, text := NoProducer, "-1/-1"
	s.MaybeScanArgs(s.t, "as", &text)
	_, err := fmt.Sscanf(text, "%d/%d", &p.ID, &p.Epoch)
	s.check(err)
	return p
}

func (s *script) partitions() Partitions {
	var list []kafka.Partition
	arg, _ := s.Arg("to")
	for _, name := range arg.Vals {
		topic, number, _ := strings.Cut(name, "-")
		index, err := strconv.Atoi(number)
		s.check(err)
		list = append(list, kafka.Partition{Topic: topic, Index: int32(index)})
	}
	return NewPartitions(list)
}

func (s *script) check(err error) {
	if err != nil {
		s.Fatalf(s.t, "%v", err)
	}
}

func describe(id string, t *Txn) string {
	if t == nil {
		return id + ": tombstone"
	}
	return fmt.Sprintf("%s: %s %d/%d %v timeout=%d start=%d update=%d",
		id, t.State, t.Producer.ID, t.Producer.Epoch, t.Partitions, t.TimeoutMs, t.StartTimeMs, t.UpdateTimeMs)
}

func (s *script) report(change *Change, err error) {
	if change != nil {
		fmt.Fprintln(&s.out, "write", describe(change.ID, change.Next))
		if s.held = *change; !s.HasArg("hold") {
			s.store(*change)
		}
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		fmt.Fprintln(&s.out, code.Message)
	} else if err != nil {
		fmt.Fprintln(&s.out, err)
	}
}

func (s *script) reportAll(changes []Change) {
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.ID, b.ID) })
	for _, change := range changes {
		s.report(&change, nil)
	}
}

func (s *script) store(change Change) {
	s.ledger.Stored(change)
	s.log[change.ID] = nil
	if change.Next != nil {
		value, err := change.Next.Record().Encode()
		s.check(err)
		s.log[change.ID] = value
	}
}

func (s *script) reload() {
	s.ledger = New()
	for id, value := range s.log {
		if value == nil {
			s.ledger.Restore(id, nil)
			continue
		}
		record, err := coordrecord.DecodeTxn(value)
		s.check(err)
		s.ledger.Restore(id, &record)
	}
}
