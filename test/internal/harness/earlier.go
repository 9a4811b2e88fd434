package harness

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// earlierRelease is the commit of the last release, which has no journal.
const earlierRelease = "a8e331705a9609b6c19b0a0b15eac9bac2667824"

var earlierBinary = sync.OnceValues(func() (string, error) {
	dir, err := install("millrace-"+earlierRelease[:7], nil, func(dir string) error {
		root, err := repositoryRoot()
		if err != nil {
			return err
		}
		source := filepath.Join(dir, "source")
		err = runIn(root, "git", "clone", "--quiet", "--shared", "--no-checkout", ".", source)
		if err == nil {
			err = runIn(source, "git", "checkout", "--quiet", earlierRelease)
		}
		if err == nil {
			err = runIn(source, "go", "build", "-buildvcs=false", "-o", "../millrace", "./cmd/millrace")
		}
		return errors.Join(err, os.RemoveAll(source))
	})
	return filepath.Join(dir, "millrace"), err
})

// EarlierBinary returns the path of the last release's binary, for [Broker.Binary]. It is built from the
// repository's history, which a shallow clone lacks.
func EarlierBinary(tb testing.TB) string {
	tb.Helper()
	path, err := earlierBinary()
	Check(tb, err)
	return path
}
