package kerberos

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"
)

// A saved replay cache is records of | client's digest (16) | authenticator's digest (16) | time (8) |.
// An authenticator's digest of zeros stands for all of the client's up to that time.
const savedRecordBytes = 40

// SaveReplays returns the process's replay cache for [RestoreReplays]. The caller must not change the result.
func SaveReplays() []byte { return sharedReplays.save() }

// RestoreReplays adds what an earlier process has seen to the replay cache.
func RestoreReplays(saved []byte) error { return sharedReplays.restore(saved) }

func (c *replayCache) save() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.saved != nil || c.size == 0 {
		return c.saved
	}
	c.saved = make([]byte, 0, c.size*savedRecordBytes)
	for client, h := range c.clients {
		add := func(authenticator digest, sentAt int64) {
			c.saved = append(append(c.saved, client[:]...), authenticator[:]...)
			c.saved = binary.BigEndian.AppendUint64(c.saved, uint64(sentAt))
		}
		if h.forgottenUpTo != 0 {
			add(digest{}, h.forgottenUpTo)
		}
		for authenticator, sentAt := range h.sentAt {
			add(authenticator, sentAt)
		}
	}
	return c.saved
}

func (c *replayCache) restore(saved []byte) error {
	if len(saved)%savedRecordBytes != 0 {
		return errors.New("it ends within a record")
	}
	// Later times come from damage or a wrong clock. They would not expire, and could shut a client out.
	latest := time.Now().Add(24 * time.Hour).UnixMicro()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved = nil
	for record := range slices.Chunk(saved, savedRecordBytes) {
		client, authenticator, sentAt := digest(record), digest(record[16:]), int64(binary.BigEndian.Uint64(record[32:]))
		if sentAt > latest {
			continue
		}
		if c.size > c.limit {
			return errors.New("it has more records than are remembered")
		}
		h := c.historyLocked(client)
		if authenticator == (digest{}) {
			h.forgottenUpTo = max(h.forgottenUpTo, sentAt)
		} else if _, seen := h.sentAt[authenticator]; !seen {
			h.sentAt[authenticator] = sentAt
			c.size++
		}
	}
	return nil
}
