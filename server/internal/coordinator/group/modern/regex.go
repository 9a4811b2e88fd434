package modern

import (
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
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

// roomFor reports whether the group can keep matches, which may be nil.
func (g *Group) roomFor(matches *Matches) bool {
	if matches == nil {
		return true
	}
	growth := listBytes(matches.Topics)
	if r := g.interests.regexes[matches.Regex]; r != nil {
		growth = r.subscriptions * (growth - r.bytes())
	}
	return growth <= g.room()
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
	if differs || !r.resolved() {
		var value coordrecord.ModernValue // one that is too large to store is matched again after a load
		if listBytes(matches.Topics) <= maxProfileBytes {
			value = coordrecord.RegexMatches{Topics: matches.Topics, TimeMs: now.UnixMilli()}
		}
		g.save(coordrecord.RegexType, r.Regex, value)
	}
	g.interests.resolve(now, r, matches)
}
