package harness

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

type file struct {
	name    string
	content []byte
}

func readFiles(tb testing.TB, paths ...string) []file {
	tb.Helper()
	files := make([]file, len(paths))
	for i, path := range paths {
		content, err := os.ReadFile(path)
		Check(tb, err)
		files[i] = file{filepath.Base(path), content}
	}
	return files
}

// Install returns a folder of .tools that has copies of the files at paths, and
// in which commands have run. They run again only when one of the files changes.
func Install(tb testing.TB, name string, paths []string, commands ...[]string) string {
	tb.Helper()
	dir, err := install(name, readFiles(tb, paths...), func(dir string) error {
		for _, command := range commands {
			if err := runIn(dir, command...); err != nil {
				return err
			}
		}
		return nil
	})
	Check(tb, err)
	return dir
}

// install builds aside and then renames, so that an interrupted build is never taken for a whole one.
func install(name string, files []file, build func(dir string) error) (string, error) {
	var inputs []byte
	for _, f := range files {
		inputs = append(inputs, f.content...)
	}
	return prepare(fmt.Sprintf("%s-%.4x", name, sha256.Sum256(inputs)), func(_, dir string) error {
		if _, err := os.Stat(dir); err == nil {
			return nil
		}
		const tries = 3 // a download may break off
		draft := dir + ".partial"
		var err error
		for range tries {
			if err = layOut(draft, files); err != nil {
				return err
			}
			if err = build(draft); err == nil {
				return os.Rename(draft, dir)
			}
		}
		return err
	})
}

// layOut leaves dir with just these files.
func layOut(dir string, files []file) error {
	err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755))
	for _, f := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, f.name), f.content, 0o644))
	}
	return err
}
