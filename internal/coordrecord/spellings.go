package coordrecord

import (
	"iter"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Name returns an id as it is listed, with U+FFFD for each byte that is not UTF-8. [PartitionFor] reads it
// likewise, so both belong to one partition. If that outgrows a string, it returns id and false.
func Name(id string) (name string, fits bool) {
	if name = id; !utf8.ValidString(id) {
		name = string([]rune(id))
	}
	if len(name) > math.MaxInt16 {
		return id, false
	}
	return name, true
}

// Ambiguous reports whether an id may stand for another one; see [Spellings.Resolve].
func Ambiguous(id string) bool { return strings.ContainsRune(id, utf8.RuneError) }

// Spellings has the ids of a log that are not UTF-8, by their [Name]. Each keeps
// its own state, though no request can add one and Java cannot spell it.
type Spellings map[string][]string

// SpellingsOf returns the spellings among ids.
func SpellingsOf[V any](ids iter.Seq2[string, V]) Spellings {
	s := Spellings{}
	for id := range ids {
		if name, _ := Name(id); name != id {
			s[name] = append(s[name], id)
		}
	}
	for _, spellings := range s {
		slices.Sort(spellings)
	}
	return s
}

// Resolve returns what a request means by an id: the id if it exists, else the first
// of its spellings that does, and else its [Name], which may not fit.
func (s Spellings) Resolve(id string, exists func(string) bool) (resolved string, fits bool) {
	if exists(id) {
		return id, true
	}
	if i := slices.IndexFunc(s[id], exists); i >= 0 {
		return s[id][i], true
	}
	return Name(id)
}

// replaceInvalid reads the strings of a value as Kafka does. It passes over nil.
func replaceInvalid(fields ...*string) {
	for _, field := range fields {
		if field != nil {
			*field, _ = kafka.Text(*field) // one that would not fit stays as it is
		}
	}
}
