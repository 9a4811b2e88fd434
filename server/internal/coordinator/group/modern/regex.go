package modern

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

// rematchInterval is how soon a change of rights shows in what a regular expression matches.
const rematchInterval = 10 * time.Minute

// Unmatched returns the regular expression whose Matches a heartbeat must bring, or "". The driver
// finds those, because that takes a look at every topic and at the rights of the member.
func (g *Group) Unmatched(now time.Time, req *Heartbeat) string {
	var text string
	switch m := g.members[req.MemberID]; {
	case req.Epoch < 0 || req.Matches != nil:
	case req.Regex != nil:
		text = *req.Regex
	case m != nil && !req.Joins():
		text = textOf(m.profile.Regex)
	}
	if r := g.interests.regexes[text]; r != nil && r.Version == g.rules.Catalog.Version() && now.Sub(r.resolvedAt) < rematchInterval {
		return ""
	}
	return text
}

// admitMatches refuses what the group has no room for.
func (g *Group) admitMatches(matches *Matches) error {
	if matches == nil {
		return nil
	}
	growth := listBytes(matches.Topics)
	if r := g.interests.regexes[matches.Regex]; r != nil {
		growth = r.subscriptions * (growth - r.bytes())
	}
	if growth > g.room() {
		return classic.OverLimit(kerr.CoordinatorNotAvailable, "the memory for the topics that a regular expression matches")
	}
	return nil
}

func (g *Group) setMatches(now time.Time, matches Matches) {
	r := g.interests.regexes[matches.Regex]
	if r == nil || matches.Version < r.Version {
		return
	}
	differs := !slices.Equal(r.Topics, matches.Topics)
	if differs && g.epoch == g.targetEpoch {
		g.raiseEpoch(now, "a regular expression matches other topics")
	}
	if differs || r.resolvedAt.IsZero() {
		var value coordrecord.ModernValue // one that is too large to store is matched again after a load
		if listBytes(matches.Topics) <= maxProfileBytes {
			value = coordrecord.RegexMatches{Topics: matches.Topics, TimeMs: now.UnixMilli()}
		}
		g.save(coordrecord.RegexType, r.Regex, value)
	}
	g.interests.resolve(now, r, matches)
}
