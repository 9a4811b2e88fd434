package classic

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// checkInvariants recomputes what the group keeps up to date, and looks for a wait that nothing would end.
func checkInvariants(t *testing.T, g *Group, saves int) {
	t.Helper()
	var joined, unsynced, bytes, static int
	offers := map[string]int{}
	for id, m := range g.members {
		parked := m.parkedJoin != nil || m.parkedSync != nil
		if id != m.id || m.expires.IsZero() && (!parked || g.deadline.IsZero() && saves == 0) {
			t.Fatalf("member %s (%s) has no deadline in state %s", id, m.id, g.state)
		}
		joined, unsynced, static = joined+count(m.parkedJoin != nil), unsynced+count(m.unsynced), static+count(m.instanceID != nil)
		bytes += m.charged
		for _, p := range m.Protocols {
			offers[p.Name]++
		}
	}
	for _, m := range g.invited {
		bytes += m.charged
	}
	got := []int{g.joined, g.unsynced, g.bytes, len(g.instances)}
	if want := []int{joined, unsynced, bytes, static}; !slices.Equal(got, want) || !maps.Equal(offers, g.offers) {
		t.Fatalf("counters are %v and %v, want %v and %v", got, g.offers, want, offers)
	}
	switch {
	case g.state == Empty && len(g.members) > 0, g.state == Preparing && g.deadline.IsZero():
		t.Fatalf("%s with %d members and deadline %v", g.state, len(g.members), g.deadline)
	case (g.state == Stable || g.state == Completing) && (g.leader == nil || g.members[g.leader.id] != g.leader):
		t.Fatalf("%s without a leader", g.state)
	}
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// history is a group under random requests, sensible or not.
type history struct {
	*testing.T
	rng   *rand.Rand
	g     *Group
	now   time.Time
	ids   []string // every member id that a client was told
	saves []Save
	saved map[string]bool // generation/assignment
	owed  int             // replies
	step  int
}

func TestEveryRequestIsAnsweredOnceAndOnlySavedAssignmentsLeave(t *testing.T) {
	stable := 0
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			h := &history{T: t, rng: rand.New(rand.NewPCG(seed, 0)), now: testStart, ids: []string{""}, saved: map[string]bool{}}
			rules := testRules()
			rules.MaxMembers, rules.InitialDelay = 1+h.rng.IntN(5), time.Duration(h.rng.IntN(2))*time.Second
			h.g = New(rules, h.now)
			for h.step = range 300 {
				h.act()
				h.quiesce()
				stable += count(h.g.state == Stable)
			}
			for len(h.saves) > 0 || !h.g.NextDeadline().IsZero() {
				h.completeSave()
				h.wait(time.Minute)
				h.quiesce()
			}
			if h.owed != 0 || !h.g.Vacant() || h.g.Bytes() != 0 {
				t.Errorf("left alone, it ends %s with %d bytes, owing %d replies", h.g.state, h.g.Bytes(), h.owed)
			}
		})
	}
	if stable < 1000 {
		t.Errorf("the histories spent only %d steps in a stable group", stable)
	}
}

func (h *history) quiesce() {
	h.saves = append(h.saves, h.g.TakeOutput().Saves...)
	checkInvariants(h.T, h.g, len(h.saves))
}

func (h *history) wait(d time.Duration) {
	h.now = h.now.Add(d)
	h.g.Expire(h.now)
}

func (h *history) act() {
	caller := Caller{MemberID: h.ids[max(0, len(h.ids)-1-h.rng.IntN(3))]}
	if m := h.g.members[caller.MemberID]; m != nil {
		caller.InstanceID = m.instanceID
	}
	generation := h.g.generation - int32(count(h.rng.IntN(10) == 0))
	switch n := h.rng.IntN(20); {
	case n < 1:
		h.join(Caller{})
	case n < 2:
		h.join(Caller{InstanceID: new(strconv.Itoa(h.rng.IntN(2)))})
	case n < 6:
		h.join(caller)
	case n < 11:
		h.sync(caller, generation)
	case n < 12:
		_ = h.g.Heartbeat(h.now, caller, generation)
	case n < 13:
		_ = h.g.Leave(h.now, caller, "")
	case n < 17:
		h.completeSave()
	default:
		h.wait(time.Duration(h.rng.IntN(3000)) * time.Millisecond)
	}
}

// expectReply returns what the reply must call.
func (h *history) expectReply() func() {
	h.owed++
	answered := false
	return func() {
		if h.owed--; answered {
			h.Fatal("a request was answered twice")
		}
		answered = true
	}
}

func (h *history) join(caller Caller) {
	req := Join{
		Caller: caller, ProtocolType: "consumer", TwoStep: h.rng.IntN(2) == 0, CanSkipAssignment: h.rng.IntN(2) == 0, Room: 1 << 30,
		Profile: Profile{Session: 5 * time.Second, Rebalance: time.Duration(h.rng.IntN(8)) * time.Second},
	}
	for range 1 + h.rng.IntN(4) {
		req.Protocols = append(req.Protocols, Protocol{Name: strconv.Itoa(h.rng.IntN(2))})
	}
	answered := h.expectReply()
	h.g.Join(h.now, req, func(j Joined) {
		if answered(); j.MemberID != "" && !slices.Contains(h.ids, j.MemberID) {
			h.ids = append(h.ids, j.MemberID)
		}
		if _, offered := req.metadata(j.Protocol); j.Err == nil && !offered {
			h.Fatalf("%s was told to use protocol %s, which it does not offer", j.MemberID, j.Protocol)
		}
	})
}

func (h *history) sync(caller Caller, generation int32) {
	req := Sync{Caller: caller, Generation: generation, Assignments: map[string][]byte{}, Room: 1 << 30}
	for id := range h.g.members {
		req.Assignments[id] = fmt.Append(nil, id, "@", h.step)
	}
	answered := h.expectReply()
	h.g.Sync(h.now, req, func(s Synced) {
		if answered(); s.Err == nil && !h.saved[fmt.Sprintf("%d/%s", generation, s.Assignment)] {
			h.Fatalf("handed out %q, which is not saved for generation %d", s.Assignment, generation)
		}
	})
}

func (h *history) completeSave() {
	if len(h.saves) == 0 {
		return
	}
	save := h.saves[0]
	if h.saves = h.saves[1:]; h.rng.IntN(8) == 0 {
		save.Done(h.now, kerr.CoordinatorNotAvailable)
		return
	}
	for _, m := range save.Record.Members {
		h.saved[fmt.Sprintf("%d/%s", save.Record.Generation, m.Assignment)] = true
	}
	checkInvariants(h.T, Restore(h.g.rules, h.now, save.Record), 0)
	save.Done(h.now, nil)
}

func TestRestoreMendsAnInconsistentRecord(t *testing.T) {
	instance := new("i")
	for name, members := range map[string][]coordrecord.Member{
		"one instance under two ids": {{ID: "leader", InstanceID: instance}, {ID: "b", InstanceID: instance}},
		"one id twice":               {{ID: "leader"}, {ID: "leader"}},
		"a leader that is no member": {{ID: "b"}},
	} {
		g := Restore(testRules(), testStart, coordrecord.Group{ProtocolType: "consumer", Leader: new("leader"), Members: members})
		if checkInvariants(t, g, 0); g.State() != Preparing || len(g.members) != 1 {
			t.Errorf("%s: %s with %d members, want a rebalance of one", name, g.State(), len(g.members))
		}
	}
}

func FuzzReadSubscription(f *testing.F) {
	for version := range int16(4) {
		f.Add((&kmsg.ConsumerMemberMetadata{Version: version, Topics: []string{"orders", "", "payments"}, UserData: []byte("x")}).AppendTo(nil))
	}
	f.Add([]byte{0, 0, 0xff, 0xff, 0xff, 0xff})
	f.Add([]byte{0, 0, 0, 0, 0, 1, 0, 9, 'a'})
	f.Fuzz(func(t *testing.T, metadata []byte) {
		got := map[string]bool{}
		var want kmsg.ConsumerMemberMetadata
		if !readSubscription(metadata, got) || want.ReadFrom(metadata) != nil {
			return
		}
		slices.Sort(want.Topics)
		if got := slices.Sorted(maps.Keys(got)); !slices.Equal(got, slices.Compact(want.Topics)) {
			t.Errorf("read %q, and kmsg %q", got, want.Topics)
		}
	})
}
