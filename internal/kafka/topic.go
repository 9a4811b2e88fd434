// Package kafka holds the names that Kafka spells alike on disk, in the store and on
// the wire: of topics, partitions and security protocols, topic ids, and the versions of the
// inter-broker protocol. It has no state.
package kafka

import (
	"errors"
	"fmt"
	"strings"
)

// KRaftTopic is reserved for KRaft's metadata log, which is laid out like a partition but is none.
const KRaftTopic = "__cluster_metadata"

// MaxTopicBytes is the length of the longest name that a topic can have.
const MaxTopicBytes = 249

// ErrTopic is matched by every error of [CheckTopic].
var ErrTopic = errors.New("invalid topic name")

// CheckTopic fails unless Kafka allows the name, which also makes it safe in a
// znode path, in a directory name and in a checkpoint file.
func CheckTopic(name string) error {
	forbidden := func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		return !letter && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "" || name == "." || name == "..":
		return fmt.Errorf("%w: it cannot be %q", ErrTopic, name)
	case len(name) > MaxTopicBytes:
		return fmt.Errorf("%w: it is longer than %d characters", ErrTopic, MaxTopicBytes)
	case strings.ContainsFunc(name, forbidden):
		return fmt.Errorf("%w: %q has characters other than ASCII letters, digits, '.', '_' and '-'", ErrTopic, name)
	}
	return nil
}
