package group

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
	if g := s.groups[id]; g != nil {
		return g.members.Bytes(), g.offsets.Bytes()
	}
	return 0, 0
}

// MaxNoteBytes returns about how long the note on an offset may be.
func (c *Coordinator) MaxNoteBytes() int { return c.opts.MaxMetadataChars }
