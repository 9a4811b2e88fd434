package journal

import (
	"errors"
	"math/rand/v2"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// Token ties entries to one stretch of a log's life, in which its segments are only appended to.
// Zero stands for none.
//
// It is two empty files in the partition's directory, named so that programs which know no journal take them
// for leftovers. Kafka and every release of Millrace remove one before they load the log, and `millrace log`
// the other before it edits a segment. So while both are there, nobody else has changed the log.
type Token int64

// NewToken returns one that no client can guess, so that no record can pass for an entry.
func NewToken() Token {
	const limit = 1 << 62 // A repair overlooks files whose number is too large to be an offset.
	return Token(1 + rand.Int64N(limit))
}

// Path returns the name of the file that a broker removes.
func (t Token) Path(dir string) string { return segment.Path(dir, int64(t), logdir.JournalTokenSuffix) }

func (t Token) repairPath(dir string) string {
	return segment.Path(dir, int64(t), logdir.JournalRepairTokenSuffix)
}

// Create makes the token's files in a partition's directory, or none. It syncs nothing.
func (t Token) Create(fsys vfs.FS, dir string) error {
	err := errors.Join(vfs.WriteFile(fsys, t.Path(dir), nil), vfs.WriteFile(fsys, t.repairPath(dir), nil))
	if err != nil {
		return errors.Join(err, t.Remove(fsys, dir))
	}
	return nil
}

// Remove makes the token's entries void, once the directory is synced.
func (t Token) Remove(fsys vfs.FS, dir string) error {
	return errors.Join(vfs.RemoveIfPresent(fsys, t.Path(dir)), vfs.RemoveIfPresent(fsys, t.repairPath(dir)))
}

func (t Token) isIn(files *layout.Files) bool {
	return files.Has(int64(t), logdir.JournalTokenSuffix) && files.Has(int64(t), logdir.JournalRepairTokenSuffix)
}
