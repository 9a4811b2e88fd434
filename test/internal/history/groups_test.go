package history

import (
	"slices"
	"testing"
	"time"
)

func TestOwners(t *testing.T) {
	const session = 100
	joins := func(at time.Duration) Step { return Step{Action: Joining, At: at} }
	beats := func(at time.Duration, broker string) Step { return Step{Action: Heartbeat, At: at, Broker: broker} }
	commits := func(at time.Duration) Step { return Step{Action: OffsetCommit, At: at, Broker: "x"} }
	gets := func(at time.Duration, p Partition) Step {
		return Step{Action: Assigned, At: at, Partitions: []Partition{p}}
	}
	yields := func(at time.Duration) Step { return Step{Action: Revoked, At: at, Partitions: []Partition{plain}} }
	successor := []Step{joins(40), gets(50, plain), commits(60)}
	for name, c := range map[string]struct {
		first, second []Step // the first has had the partition since time 10
		twoOwners     bool
	}{
		"a handover":                         {[]Step{yields(45), commits(70)}, successor, false},
		"a handover before the revocation":   {[]Step{yields(55), commits(70)}, successor, true},
		"no revocation":                      {[]Step{commits(70)}, successor, true},
		"another partition":                  {[]Step{commits(70)}, []Step{gets(50, accounts), commits(60)}, false},
		"a member that may have been cut":    {[]Step{commits(20), yields(300)}, successor, false},
		"a member dropped within a session":  {[]Step{beats(15, "x"), commits(20), yields(300)}, successor, true},
		"a member dropped after its session": {[]Step{beats(15, "x"), commits(20)}, []Step{gets(115, plain), commits(120)}, false},
		"a deposed coordinator's heartbeats": {[]Step{commits(20), beats(45, "x"), beats(70, "x")}, successor, false},
		"a heartbeat at another broker":      {[]Step{beats(15, "y"), commits(20)}, successor, false},
		"a heartbeat that overtook a commit": {[]Step{beats(90, "x"), commits(20)}, []Step{gets(125, plain), commits(130)}, false},
		"a commit after joining again":       {[]Step{joins(65), commits(70), yields(80)}, successor, false},
		"a commit answered after a join":     {[]Step{joins(30), beats(25, "x"), gets(35, plain), commits(36)}, successor, false},
		"a partition kept through a join":    {[]Step{joins(20), gets(30, plain), commits(70)}, successor, true},
		"an assignment that came too late":   {[]Step{commits(70)}, []Step{joins(1), gets(50, plain), yields(60)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			h.Members = []*Member{
				{"first", session, append([]Step{joins(1), gets(10, plain)}, c.first...)}, {"second", session, c.second},
			}
			var want []Kind
			if c.twoOwners {
				want = []Kind{TwoOwners}
			}
			if bugs := Check(h); !slices.Equal(kindsOf(bugs), want) {
				t.Errorf("found %v, want %v", bugs, want)
			}
		})
	}
}

// TestShares follows the last plain record, which is written at time 10. The group's start has passed it by time 100.
func TestShares(t *testing.T) {
	type calls = []*ShareCall
	record := Place{plain, 2}
	empty := func(at time.Duration) *ShareCall {
		return &ShareCall{Fetch: true, Answered: true, Sent: at, Ended: at + 5}
	}
	lost := func(at time.Duration) *ShareCall { return &ShareCall{Fetch: true, Sent: at, Ended: at + 1} }
	with := func(call *ShareCall, count int) *ShareCall {
		call.Deliveries = []Delivery{{record, count}}
		return call
	}
	gets := func(at time.Duration, count int) *ShareCall { return with(empty(at), count) }
	judges := func(at time.Duration, effect Effect) *ShareCall {
		return &ShareCall{Answered: effect != InDoubt, Sent: at, Ended: at + 5, Verdicts: []Verdict{{record, effect}}}
	}
	elsewhere := func(call *ShareCall) *ShareCall {
		call.Broker = "other"
		return call
	}
	returned, abandoned := []Kind{Returned}, []Kind{Abandoned}
	for name, c := range map[string]struct {
		calls calls
		bugs  []Kind
	}{
		"accepted":                           {calls{gets(20, 1), judges(30, Confirmed)}, nil},
		"accepted, and back":                 {calls{gets(20, 1), judges(30, Confirmed), gets(40, 1)}, returned},
		"back in the answer to its verdict":  {calls{gets(20, 1), with(judges(30, Confirmed), 2)}, returned},
		"given to a fetch that overlaps":     {calls{gets(20, 1), judges(30, Confirmed), gets(32, 2)}, nil},
		"a verdict in doubt that held":       {calls{gets(20, 1), judges(30, InDoubt)}, nil},
		"a verdict in doubt that did not":    {calls{gets(20, 1), judges(30, InDoubt), gets(40, 2), judges(50, Confirmed)}, nil},
		"a verdict that was refused":         {calls{gets(20, 1), judges(30, Refused)}, abandoned},
		"a verdict after the start moved on": {calls{gets(20, 1), judges(110, Confirmed)}, abandoned},
		"never delivered":                    {nil, abandoned},
		"delivered up to the limit":          {calls{gets(20, 1), gets(30, 2), gets(40, 3)}, nil},
		"delivered once too seldom":          {calls{gets(20, 1), gets(30, 2)}, abandoned},
		"delivered once too often":           {calls{gets(40, 3), gets(50, 4)}, returned},
		"back from below the start":          {calls{gets(40, 3), gets(110, 3)}, returned},
		"a last delivery that was lost":      {calls{gets(30, 2), lost(40)}, nil},
		"every delivery lost":                {calls{lost(20), lost(30), lost(40)}, nil},
		"fetches lost before it was written": {calls{lost(0), lost(1), lost(2), empty(4)}, abandoned},
		"a fetch lost and settled before":    {calls{lost(12), empty(14), gets(30, 2)}, abandoned},
		"a fetch lost that may yet arrive":   {calls{elsewhere(lost(12)), empty(14), gets(30, 2)}, nil},
		"a fetch lost after the start moved": {calls{gets(30, 2), lost(110)}, abandoned},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			h.Writes[2].Sent = 10
			others := &ShareCall{Answered: true, Verdicts: []Verdict{{Place{plain, 0}, Confirmed}, {Place{plain, 1}, Confirmed}}}
			h.Shares = ShareGroup{
				Partitions: []Partition{plain}, Limit: 3, Calls: append(calls{others}, c.calls...),
				Starts: []Start{{record, 15}, {Place{plain, 3}, 100}, {record, 105}},
			}
			if bugs := Check(h); !slices.Equal(kindsOf(bugs), c.bugs) {
				t.Errorf("found %v, want %v", bugs, c.bugs)
			}
		})
	}
}
