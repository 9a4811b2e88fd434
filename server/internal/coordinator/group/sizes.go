package group

import "time"

// Count returns how many groups List would return, and the length of their ids and protocol types.
func (c *Coordinator) Count() (groups, textBytes int) {
	shards, _ := c.shards.Loaded() // List leaves out the others too
	for _, s := range shards {
		s.mu.Lock()
		groups += len(s.groups)
		for id, g := range s.groups {
			textBytes += len(id) + len(g.members.ProtocolType())
		}
		s.mu.Unlock()
	}
	return groups, textBytes
}

// Bytes returns about how much memory a group's members and its offsets take.
func (c *Coordinator) Bytes(id string) (members, offsets int) {
	s, id, err := c.shardFor(id)
	if err != nil {
		return 0, 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch g := s.groups[id]; {
	case g == nil:
		return 0, 0
	case g.modern() != nil:
		return g.modern().DetailsBytes(), g.offsets.Bytes()
	default:
		return g.members.Bytes(), g.offsets.Bytes()
	}
}

// MaxNoteBytes returns about how long the note on an offset may be.
func (c *Coordinator) MaxNoteBytes() int { return c.opts.MaxMetadataChars }

// StartedCount returns how many partitions [Coordinator.Started] would return.
func (c *Coordinator) StartedCount(id string) (partitions int) {
	_ = c.update(id, func(g *group, _ time.Time) error { // a group that cannot be reached has none
		if g.kind() == Share {
			partitions = g.modern().StartedCount()
		}
		return nil
	})
	return partitions
}
