package journal

import (
	"math"
	"math/rand/v2"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

// Token ties entries to one stretch of a log's life, in which its segments are only appended to.
// It is an empty file in the partition's directory, and zero stands for none.
//
// The file's name ends in ".deleted". Kafka and every release of Millrace remove such files before they
// change a log, so a token that is still there shows that nobody else has had the log since.
type Token int64

// NewToken returns one that no client can guess, so that no record can pass for an entry.
func NewToken() Token { return Token(1 + rand.Int64N(math.MaxInt64)) }

// Path returns the name of the token's file in a partition's directory.
func (t Token) Path(dir string) string { return segment.Path(dir, int64(t), logdir.JournalTokenSuffix) }
