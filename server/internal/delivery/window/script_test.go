package window

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

var (
	stateNames = []string{"available", "acquired", "accepted", "archived", "void"}
	typeNames  = map[string]int8{"gap": Gap, "accept": Accept, "release": Release, "reject": Reject, "renew": Renew}
)

const scriptLock = 30 * time.Second

type script struct {
	*Window
	log   []Batch
	rules Rules
	now   time.Duration
}

// TestScripts runs testdata; -rewrite regenerates it. Each case starts afresh, and each line of its input is one of:
//
//	rules LIMIT MAX-LOCKS
//	log FIRST-LAST[v] ...          appends batches; v marks one as void
//	fetch MEMBER WANTED [strict | BATCH-SIZE]
//	ack MEMBER FIRST-LAST:TYPE[,TYPE...] ...
//	recall MEMBER FIRST-LAST DELIVERIES
//	leave MEMBER | wait SECONDS | log-start OFFSET
//	changes | save-failed | show
//	fail-over                      stores everything, and loads it
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Helper()
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			s := &script{Window: New(0, nil), rules: Rules{Limit: 5, MaxLocks: 100}}
			var out strings.Builder
			for line := range strings.Lines(d.Input) {
				if words := strings.Fields(line); len(words) > 0 {
					if result := s.run(words[0], words[1:]); result != "" {
						fmt.Fprintf(&out, "%s: %s\n", strings.TrimSpace(line), result)
					}
				}
			}
			return out.String()
		})
	})
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func offsets(text string) (first, last int64) {
	from, to, _ := strings.Cut(text, "-")
	return int64(number(from)), int64(number(to))
}

func (s *script) run(command string, args []string) string {
	switch command {
	case "rules":
		s.rules = Rules{number(args[0]), number(args[1])}
	case "log":
		for _, arg := range args {
			text, isVoid := strings.CutSuffix(arg, "v")
			first, last := offsets(text)
			s.log = append(s.log, Batch{First: first, Last: last, Void: isVoid})
		}
	case "fetch":
		c := &Claim{Member: Member(number(args[0])), Wanted: number(args[1]), Until: s.now + scriptLock}
		if len(args) > 2 {
			c.Strict, c.BatchSize = args[2] == "strict", number(args[2])
		}
		sent := fetch(s.Window, s.log, c, s.rules)
		return fmt.Sprintf("%v in %d batches", c.Acquired, len(sent))
	case "ack":
		return s.ack(Member(number(args[0])), args[1:])
	case "recall":
		first, last := offsets(args[1])
		s.Recall(Member(number(args[0])), []Acquired{{first, last, int16(number(args[2]))}})
	case "leave":
		s.ReleaseAll(Member(number(args[0])), s.rules)
	case "wait":
		s.now += time.Duration(number(args[0])) * time.Second
		s.Expire(s.now, s.rules)
	case "log-start":
		s.SkipBelow(int64(number(args[0])))
	case "changes":
		start, ranges := s.Changes()
		return fmt.Sprintf("start %d, %v", start, ranges)
	case "save-failed":
		s.SaveFailed()
	case "fail-over":
		s.SaveFailed()
		s.Window = New(s.Changes())
	case "show":
		return s.show()
	default:
		return "no such command"
	}
	return ""
}

func (s *script) ack(m Member, args []string) string {
	var acks []Ack
	for _, arg := range args {
		text, types, _ := strings.Cut(arg, ":")
		var a Ack
		a.First, a.Last = offsets(text)
		for name := range strings.SplitSeq(types, ",") {
			a.Types = append(a.Types, typeNames[name])
		}
		acks = append(acks, a)
	}
	err := CheckAcks(acks, true)
	if err == nil {
		err = s.Acknowledge(m, acks, s.now+scriptLock, s.rules)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func (s *script) show() string {
	parts := []string{fmt.Sprint("start ", s.start)}
	for _, sp := range s.spans {
		parts = append(parts, fmt.Sprintf("%d-%d %s x%d", sp.first, sp.last, stateNames[sp.state], sp.deliveries))
	}
	return strings.Join(parts, ", ")
}

// fetch acquires as the driver does, and returns the batches to send.
func fetch(w *Window, log []Batch, c *Claim, rules Rules) (sent []Batch) {
	from, found := w.Next(0, rules)
	var batches []Batch
	for _, b := range log {
		if found && b.Last >= from {
			batches = append(batches, b)
		}
	}
	w.Acquire(from, batches, c, rules)
	for _, b := range batches {
		if b.Taken {
			sent = append(sent, b)
		}
	}
	return sent
}
