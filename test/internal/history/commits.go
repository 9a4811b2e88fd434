package history

import "slices"

// checkCommits requires each fetched offset to be the partition's last acknowledged commit, or one in doubt.
func (c *checker) checkCommits() {
	calls := map[Partition][]Commit{}
	for _, call := range c.Commits {
		calls[call.Partition] = append(calls[call.Partition], call)
	}
	for p := range calls {
		floor := int64(-1)
		inDoubt := map[int64]bool{} // a commit without an answer may land at any time, even after later ones
		for _, call := range calls[p] {
			switch {
			case !call.Fetched && !call.Acknowledged:
				inDoubt[call.Offset] = true
			case !call.Fetched || inDoubt[call.Offset]:
				floor = call.Offset
			case call.Offset == floor:
			case c.committedToNamesake(call):
				c.report(Inherited, "the group is at %d in %s", call.Offset, p)
			default:
				c.report(CommitMovedBack, "the group is at %d after %d in %s", call.Offset, floor, p)
			}
		}
	}
}

// committedToNamesake reports whether a fetched offset was committed for another topic of the same name.
func (c *checker) committedToNamesake(fetched Commit) bool {
	p := fetched.Partition
	return slices.ContainsFunc(c.Commits, func(call Commit) bool {
		other := call.Partition
		namesake := other != p && other.TopicName() == p.TopicName() && other.Index == p.Index
		return namesake && !call.Fetched && call.Offset == fetched.Offset
	})
}
