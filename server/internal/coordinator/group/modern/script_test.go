package modern

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// TestScripts runs testdata; -rewrite regenerates it. `consumer` and `share` start afresh, and `run` continues.
// Each line of their input is one of:
//
//	rules [interval=] [max-members=] [room=] [state-room=]
//	topic NAME PARTITIONS                         0 deletes it
//	beat WHO EPOCH [instance=] [topics=(...)] [regex=] [assignor=] [owns=(a0, ...)]
//	commit WHO EPOCH of=(a0, ...)
//	join WHO [instance=] topics=(...) [owns=(...)] [hidden=(...)]    a classic member, as are the next two
//	sync WHO GENERATION
//	heartbeat WHO GENERATION
//	upgrade GENERATION WHO=(a0, ...) ...          replaces the group by a classic one whose members read the topic a
//	downgrade
//	initialize [failing=(a0, ...)]                carries out the change that the group asks for
//	alter a0=OFFSET ... | delete-starts TOPIC     begin a change, which `initialize` ends
//	wait DURATION | fail-over | describe
//
// The records that a line stores are listed after its answer; a minus marks a tombstone.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Helper()
		var s *script
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			t.Helper()
			if d.Cmd != "run" {
				s = &script{world: newWorld(Kind(d.Cmd))}
			}
			s.t = t
			s.out.Reset()
			for line := range strings.Lines(d.Input) {
				name, args, err := datadriven.ParseLine(line)
				if err != nil {
					d.Fatalf(t, "%v", err)
				}
				s.line = datadriven.TestData{Pos: d.Pos, Cmd: name, CmdArgs: args}
				s.report(strings.TrimSpace(line), s.do())
				checkInvariants(t, s.g)
			}
			return s.out.String()
		})
	})
}

type script struct {
	*world
	t      *testing.T
	line   datadriven.TestData
	change *Change // an operator's, that is under way
	out    strings.Builder
}

func (s *script) report(line, answer string) {
	output := s.store()
	if answer != "" || len(output.Records) > 0 {
		fmt.Fprintln(&s.out, strings.TrimSpace(line+": "+answer))
	}
	var stored []string
	for _, r := range output.Records {
		_, name, _ := strings.Cut(r.Key.Type.String(), "-")
		if r.Value == nil {
			name = "-" + name
		}
		stored = append(stored, strings.TrimSuffix(name+"/"+r.Key.Name, "/"))
	}
	if stored != nil {
		fmt.Fprintln(&s.out, "  stored", strings.Join(stored, " "))
	}
	for _, t := range output.Transitions {
		fmt.Fprintf(&s.out, "  %s at %d: %s\n", t.State, t.Generation, t.Cause)
	}
}

func (s *script) word(i int) string { return s.line.CmdArgs[i].Key }

func (s *script) number(text string) int32 {
	n, err := strconv.Atoi(text)
	if err != nil {
		s.line.Fatalf(s.t, "%v", err)
	}
	return int32(n)
}

func (s *script) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.line.Fatalf(s.t, "%v", err)
	}
	return d
}

// list is nil if the key is not given.
func (s *script) list(key string) []string {
	arg, given := s.line.Arg(key)
	if !given {
		return nil
	}
	return slices.DeleteFunc(append([]string{}, arg.Vals...), func(v string) bool { return v == "" })
}

func (s *script) optional(key string) *string {
	if values := s.list(key); values != nil {
		return new(strings.Join(values, ""))
	}
	return nil
}

func (s *script) partitions(names []string) []kafka.PartitionID {
	if names == nil {
		return nil
	}
	list := []kafka.PartitionID{}
	for _, name := range names {
		list = append(list, kafka.PartitionID{Topic: s.topics[name[:1]].ID, Index: s.number(name[1:])})
	}
	return list
}

func spell(list []kafka.PartitionID) string {
	names := make([]string, len(list))
	for i, p := range list {
		names[i] = fmt.Sprintf("%c%d", p.Topic[0], p.Index)
	}
	return "[" + strings.Join(names, " ") + "]"
}

func verdict(err error) string {
	if err == nil {
		return "ok"
	}
	return kerr.TypedErrorForCode(errcode.Of(err)).Message
}

func (s *script) caller() classic.Caller {
	return classic.Caller{MemberID: strings.TrimSuffix(s.word(0), "?"), InstanceID: s.optional("instance")}
}

func (s *script) do() string {
	switch s.line.Cmd {
	case "rules":
		s.setRules()
	case "topic":
		s.setTopic(s.word(0), s.number(s.word(1)))
	case "wait":
		s.wait(s.duration(s.word(0)))
	case "fail-over":
		s.failOver(s.t, len(s.log))
	case "beat":
		return s.sendBeat()
	case "commit":
		return verdict(s.g.AllowCommit(s.now, Commit{
			Caller: s.caller(), Epoch: s.number(s.word(1)), Partitions: slices.Values(s.partitions(s.list("of"))),
		}))
	case "describe":
		return s.describe()
	case "initialize", "alter", "delete-starts":
		return s.changeStates()
	default:
		return s.doClassic()
	}
	return ""
}

func (s *script) setRules() {
	if text := s.optional("interval"); text != nil {
		s.interval = s.duration(*text)
	}
	if text := s.optional("max-members"); text != nil {
		s.rules.MaxConsumers = int(s.number(*text))
	}
	if text := s.optional("state-room"); text != nil {
		s.stateRoom = int(s.number(*text))
	}
	if text := s.optional("room"); text != nil {
		s.room = int(s.number(*text))
	}
}

func (s *script) sendBeat() string {
	req := Heartbeat{
		Caller: s.caller(), Epoch: s.number(s.word(1)), RebalanceTimeoutMs: -1,
		Topics: s.list("topics"), Regex: s.optional("regex"), Assignor: s.optional("assignor"), Owned: s.partitions(s.list("owns")),
	}
	if req.Joins() && s.g.kind == Consumer {
		req.RebalanceTimeoutMs, req.Owned = int32(testRebalance.Milliseconds()), append([]kafka.PartitionID{}, req.Owned...)
	}
	switch standing, err := s.beat(s.t, req); {
	case err != nil:
		return verdict(err)
	case standing.Starved:
		return fmt.Sprint("epoch ", standing.Epoch, " ", spell(standing.Assignment), ", starved")
	case standing.Tell:
		return fmt.Sprint("epoch ", standing.Epoch, " ", spell(standing.Assignment))
	default:
		return fmt.Sprint("epoch ", standing.Epoch)
	}
}

func (s *script) describe() string {
	d := s.g.Details()
	text := fmt.Sprintf("%s, epoch %d, targets of %d by %s", d.State, d.Epoch, d.TargetEpoch, d.Assignor)
	for _, m := range s.g.inOrder() {
		text += fmt.Sprintf("\n  %s at %d has %s, revokes %s, is to have %s", m.id, m.epoch, spell(m.assigned), spell(m.revoking), spell(m.target))
	}
	return text
}

func (s *script) changeStates() string {
	var change Change
	var err error
	switch s.line.Cmd {
	case "alter":
		starts := map[kafka.PartitionID]int64{}
		for _, arg := range s.line.CmdArgs {
			starts[s.partitions([]string{arg.Key})[0]] = int64(s.number(arg.Vals[0]))
		}
		change, err = s.g.AlterStarts(s.now, starts)
	case "delete-starts":
		change, err = s.g.DeleteStates(s.now, func(id kafka.TopicID) bool { return id == s.topics[s.word(0)].ID })
	default:
		return s.endChange()
	}
	if err == nil {
		s.change = &change
	}
	return verdict(err)
}

func (s *script) endChange() string {
	change, due := s.g.NextChange(s.now)
	if s.change != nil {
		change, due, s.change = *s.change, true, nil
	}
	if !due {
		return "nothing is due"
	}
	failures := map[kafka.PartitionID]error{}
	for _, p := range s.partitions(s.list("failing")) {
		failures[p] = kerr.CoordinatorNotAvailable
	}
	s.g.Changed(s.now, change, failures)
	text := fmt.Sprint("epoch ", change.Epoch)
	for _, p := range slices.SortedFunc(maps.Keys(change.Starts), kafka.PartitionID.Compare) {
		text += fmt.Sprintf(" %c%d=%d", p.Topic[0], p.Index, change.Starts[p])
	}
	if change.Deletions != nil {
		text += " deletes " + spell(ordered(change.Deletions))
	}
	return text
}

func classicProfile(topics, owned []string) classic.Profile {
	subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: topics}
	for _, name := range owned {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions,
			kmsg.ConsumerMemberMetadataOwnedPartition{Topic: name[:1], Partitions: []int32{int32(name[1] - '0')}})
	}
	return classic.Profile{
		ClientID: "c", Session: 30 * time.Second, Rebalance: testRebalance,
		Protocols: []classic.Protocol{{Name: "sticky", Metadata: subscription.AppendTo(nil)}},
	}
}

func (s *script) readAssignment(data []byte) string {
	var assignment kmsg.ConsumerMemberAssignment
	if len(data) > 0 && assignment.ReadFrom(data) != nil {
		s.line.Fatalf(s.t, "cannot read the assignment %x", data)
	}
	var list []kafka.PartitionID
	for _, t := range assignment.Topics {
		list = s.g.appendByID(list, t.Topic, t.Partitions)
	}
	return spell(list)
}

func (s *script) doClassic() (answer string) {
	switch s.line.Cmd {
	case "join":
		req := classic.Join{Caller: s.caller(), Profile: classicProfile(s.list("topics"), s.list("owns")), ProtocolType: "consumer", TwoStep: true}
		req.SeesTopic = func(name string) bool { return !slices.Contains(s.list("hidden"), name) }
		s.g.Join(s.now, req, func(j classic.Joined) {
			answer = fmt.Sprintf("%s, %q in generation %d", verdict(j.Err), j.MemberID, j.Generation)
		})
	case "sync":
		s.g.Sync(s.now, classic.Sync{Caller: s.caller(), Generation: s.number(s.word(1))}, func(synced classic.Synced) {
			answer = verdict(synced.Err) + " " + s.readAssignment(synced.Assignment)
		})
	case "heartbeat":
		return verdict(s.g.Heartbeat(s.now, s.caller(), s.number(s.word(1))))
	case "upgrade":
		return s.upgrade()
	case "downgrade":
		return s.downgrade()
	default:
		s.line.Fatalf(s.t, "unknown command %s", s.line.Cmd)
	}
	return answer
}

func (s *script) upgrade() string {
	record := s.g.AsClassic()
	record.Generation, record.Protocol, record.Leader = s.number(s.word(0)), new("sticky"), new(s.word(1))
	for _, arg := range s.line.CmdArgs[1:] {
		var assignment kmsg.ConsumerMemberAssignment
		for _, name := range arg.Vals {
			if name == "custom" {
				assignment.UserData = []byte{1}
				continue
			}
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: name[:1], Partitions: []int32{s.number(name[1:])}})
		}
		record.Members = append(record.Members, coordrecord.Member{
			ID: arg.Key, SessionTimeoutMs: 30_000, RebalanceTimeoutMs: int32(testRebalance.Milliseconds()),
			Subscription: classicProfile([]string{"a"}, nil).Protocols[0].Metadata, Assignment: assignment.AppendTo(nil),
		})
	}
	g, err := Upgrade(&s.rules, s.now, "g", classic.Restore(s.rules.Classic, s.now, record))
	if err == nil {
		s.g = g
	}
	return verdict(err)
}

func (s *script) downgrade() string {
	if !s.g.Downgradable() {
		return "not possible"
	}
	record := s.g.AsClassic()
	text := fmt.Sprintf("generation %d with %s", record.Generation, *record.Protocol)
	for _, m := range record.Members {
		text += fmt.Sprintf(", %s %s", m.ID, s.readAssignment(m.Assignment))
	}
	s.g.Erase()
	return text
}
