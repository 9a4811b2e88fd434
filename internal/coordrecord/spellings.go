package coordrecord

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// maxSpellings keeps the tombstones of one id within a batch.
const maxSpellings = 16

// Spellings has, for an id, the bytes other than UTF-8 under which a log has keys of it. No request can write such keys,
// but a log may hold them. They need tombstones of their own, or they would return once compaction has removed the id's.
type Spellings map[string][]string

// Read returns the id that a stored key stands for, and notes its spelling. Each invalid byte becomes
// one U+FFFD, as it does in [PartitionFor], so that the id belongs to the partition that has it.
func (s Spellings) Read(stored string) (id string) {
	if utf8.ValidString(stored) {
		return stored
	}
	id = string([]rune(stored))
	if len(id) > math.MaxInt16 {
		return stored
	}
	if len(s[id]) < maxSpellings && !slices.Contains(s[id], stored) {
		s[id] = append(s[id], stored)
	}
	return id
}

// All returns the id, and its other spellings.
func (s Spellings) All(id string) []string { return append([]string{id}, s[id]...) }

// replaceInvalid reads the strings of a value as Kafka does. It passes over nil.
func replaceInvalid(fields ...*string) {
	for _, field := range fields {
		if field != nil {
			*field, _ = kafka.Text(*field) // one that would not fit stays as it is
		}
	}
}
