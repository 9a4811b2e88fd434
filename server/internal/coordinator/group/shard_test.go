package group

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

func TestAGroupsIDTakesRoomForAsLongAsAMemberKeepsIt(t *testing.T) {
	const maxMemberBytes = 1 << 20
	c := &Coordinator{opts: Options{
		MaxMemberBytes: maxMemberBytes,
		Rules:          classic.Rules{MaxSession: time.Hour, MaxMembers: 1, MaxBytes: maxGroupBytes, UniqueSuffix: randomUUID},
	}}
	s := &shard{c: c, ctx: t.Context(), groups: map[string]*group{}}
	id := strings.Repeat("g", math.MaxInt16)
	join := classic.Join{
		Profile:      classic.Profile{Session: time.Hour, Protocols: []classic.Protocol{{Name: "range"}}},
		ProtocolType: classic.ConsumerProtocol, TwoStep: true, Room: c.room(),
	}
	s.react(id, func(g *group, now time.Time) { g.members.Join(now, join, func(classic.Joined) {}) })
	if taken := maxMemberBytes - c.room(); taken <= len(id) {
		t.Errorf("a group with an id of %d bytes takes %d", len(id), taken)
	}
	s.react(id, func(g *group, now time.Time) { g.members.Expire(now.Add(time.Hour)) })
	if taken := maxMemberBytes - c.room(); taken != 0 || len(s.groups) != 0 {
		t.Errorf("%d groups and %d bytes are left", len(s.groups), taken)
	}
}
