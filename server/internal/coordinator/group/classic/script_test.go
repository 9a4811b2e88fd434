package classic

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

var testStart = time.Unix(1_900_000_000, 0)

func testRules() *Rules {
	ids := 0
	return &Rules{
		MinSession: time.Second, MaxSession: time.Hour, MaxMembers: 1 << 20, MaxBytes: 1 << 30,
		UniqueSuffix: func() string { ids++; return strconv.Itoa(ids) },
	}
}

// TestScripts runs testdata; -rewrite regenerates it. `new` starts afresh, and `run` continues. Each line of their input is one of:
//
//	rules [delay=] [max-members=] [max-bytes=]
//	join WHO [instance=] [offers=(name:metadata, ...)] [type=] [session=] [rebalance=] [two-step] [can-skip] [room=]
//	sync WHO GENERATION [instance=] [protocol=] [give=(member:assignment, ...)] [room=]
//	heartbeat WHO GENERATION [instance=]
//	commit WHO GENERATION [instance=] [transactional]
//	leave WHO [instance=]
//	saved | save-failed      completes the oldest save
//	wait DURATION
//	fail-over                restores the group from the last record saved
//	describe
//
// WHO is a member id such as a-1, or a bare client id such as a for a caller without one.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/scripts", func(t *testing.T, path string) {
		t.Helper()
		var s *script
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			t.Helper()
			if d.Cmd == "new" {
				s = &script{now: testStart, g: New(testRules(), testStart)}
			}
			s.out.Reset()
			for line := range strings.Lines(d.Input) {
				name, args, err := datadriven.ParseLine(line)
				if err != nil {
					d.Fatalf(t, "%v", err)
				}
				s.do(t, &step{t, datadriven.TestData{Pos: d.Pos, Cmd: name, CmdArgs: args}})
				s.drain()
				checkInvariants(t, s.g, len(s.saves))
			}
			return s.out.String()
		})
	})
}

type script struct {
	g      *Group
	now    time.Time
	saves  []Save
	stored coordrecord.Group
	out    strings.Builder
}

type step struct {
	t *testing.T
	datadriven.TestData
}

func (s *step) values(key string, fallback ...string) []string {
	if arg, given := s.Arg(key); given {
		return arg.Vals
	}
	return fallback
}

func (s *step) optional(key string) *string {
	if values := s.values(key); values != nil {
		return &values[0]
	}
	return nil
}

func parsed[T any](s *step, parse func(string) (T, error), text string) T {
	value, err := parse(text)
	if err != nil {
		s.Fatalf(s.t, "%v", err)
	}
	return value
}

func (s *step) number(key string, fallback int) int {
	return parsed(s, strconv.Atoi, s.values(key, strconv.Itoa(fallback))[0])
}

func (s *step) duration(key, fallback string) time.Duration {
	return parsed(s, time.ParseDuration, s.values(key, fallback)[0])
}

func (s *step) who() string { return s.CmdArgs[0].Key }

func (s *step) generation() int32 { return int32(parsed(s, strconv.Atoi, s.CmdArgs[1].Key)) }

func (s *step) caller() Caller {
	caller := Caller{InstanceID: s.optional("instance")}
	if strings.Contains(s.who(), "-") {
		caller.MemberID = s.who()
	}
	return caller
}

func (s *script) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *script) report(at *step, err error) { s.printf("%s %s: %s", at.Cmd, at.who(), codeName(err)) }

func codeName(err error) string {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Message
	}
	return "ok"
}

func (s *script) do(t *testing.T, at *step) {
	t.Helper()
	switch rules := s.g.rules; at.Cmd {
	case "rules":
		rules.InitialDelay = at.duration("delay", "0s")
		rules.MaxMembers, rules.MaxBytes = at.number("max-members", rules.MaxMembers), at.number("max-bytes", rules.MaxBytes)
	case "join":
		s.join(at)
	case "sync":
		s.sync(at)
	case "heartbeat":
		s.report(at, s.g.Heartbeat(s.now, at.caller(), at.generation()))
	case "commit":
		s.report(at, s.g.AllowCommit(s.now, at.caller(), at.generation(), at.HasArg("transactional")))
	case "leave":
		s.report(at, s.g.Leave(s.now, at.caller(), ""))
	case "saved":
		s.stored = s.saves[0].Record
		s.completeSave(nil)
	case "save-failed":
		s.completeSave(kerr.CoordinatorNotAvailable)
	case "wait":
		s.wait(parsed(at, time.ParseDuration, at.who()))
	case "fail-over":
		s.g, s.saves = Restore(rules, s.now, s.stored), nil
	case "describe":
		d := s.g.Describe()
		s.printf("%s %s/%s %s", d.State, d.ProtocolType, d.Protocol, listMembers(d.Members))
	default:
		at.Fatalf(t, "unknown command %s", at.Cmd)
	}
}

func (s *script) completeSave(err error) {
	s.saves[0].Done(s.now, err)
	s.saves = s.saves[1:]
}

func (s *script) wait(duration time.Duration) {
	end := s.now.Add(duration)
	for next := s.g.NextDeadline(); !next.IsZero() && !next.After(end); next = s.g.NextDeadline() {
		s.now = next
		s.g.Expire(next)
		s.drain()
	}
	s.now = end
}

func (s *script) join(at *step) {
	client, _, _ := strings.Cut(at.who(), "-")
	req := Join{
		Caller: at.caller(), ProtocolType: at.values("type", "consumer")[0], Room: at.number("room", 1<<30),
		Profile: Profile{ClientID: client, Session: at.duration("session", "10s"), Rebalance: at.duration("rebalance", "1m")},
		TwoStep: at.HasArg("two-step"), CanSkipAssignment: at.HasArg("can-skip"),
	}
	for _, offer := range at.values("offers", "range") {
		name, metadata, _ := strings.Cut(offer, ":")
		req.Protocols = append(req.Protocols, Protocol{name, []byte(metadata)})
	}
	s.g.Join(s.now, req, func(j Joined) {
		if j.Err != nil {
			s.printf("join %s: %s id=%s", at.who(), codeName(j.Err), cmp.Or(j.MemberID, "none"))
			return
		}
		line := fmt.Sprintf("join %s: id=%s generation=%d leader=%s protocol=%s", at.who(), j.MemberID, j.Generation, j.LeaderID, j.Protocol)
		if j.Members != nil {
			line += " members=" + listMembers(j.Members)
		}
		if j.SkipAssignment {
			line += " skip-assignment"
		}
		s.printf("%s", line)
	})
}

func (s *script) sync(at *step) {
	req := Sync{Caller: at.caller(), Generation: at.generation(), Protocol: at.optional("protocol"), Assignments: map[string][]byte{}}
	req.Room = at.number("room", 1<<30)
	for _, gift := range at.values("give") {
		id, assignment, _ := strings.Cut(gift, ":")
		req.Assignments[id] = []byte(assignment)
	}
	s.g.Sync(s.now, req, func(synced Synced) {
		if synced.Err != nil {
			s.report(at, synced.Err)
		} else {
			s.printf("sync %s: %q", at.who(), synced.Assignment)
		}
	})
}

func listMembers(members []Member) string {
	var list []string
	for _, m := range members {
		list = append(list, strings.TrimRight(fmt.Sprintf("%s:%s:%s", m.MemberID, m.Metadata, m.Assignment), ":"))
	}
	return fmt.Sprint(list)
}

func (s *script) drain() {
	output := s.g.TakeOutput()
	for _, t := range output.Transitions {
		s.printf("%s", strings.TrimSpace(fmt.Sprintf("@%v %s %d %s", s.now.Sub(testStart), t.State, t.Generation, t.Cause)))
	}
	for _, save := range output.Saves {
		var members []Member
		for _, m := range save.Record.Members {
			members = append(members, Member{Caller: Caller{MemberID: m.ID}, Metadata: m.Subscription, Assignment: m.Assignment})
		}
		s.printf("saving generation %d %s", save.Record.Generation, listMembers(members))
	}
	s.saves = append(s.saves, output.Saves...)
}
