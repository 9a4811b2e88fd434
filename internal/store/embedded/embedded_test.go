package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(tb testing.TB, dirs ...string) *Tree {
	tb.Helper()
	tree, err := Open(dirs, Options{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { closeTree(tb, tree) })
	return tree
}

func closeTree(tb testing.TB, tree *Tree) {
	tb.Helper()
	if err := tree.Close(); err != nil {
		tb.Fatal(err)
	}
}

func write(tb testing.TB, c *Conn, ops ...store.Op) []store.Result {
	tb.Helper()
	results, err := c.Multi(tb.Context(), ops...)
	if err != nil {
		tb.Fatal(err)
	}
	return results
}

func snapshot(t *testing.T, c *Conn) []store.Entry {
	t.Helper()
	entries, err := store.ReadTree(t.Context(), c, "/")
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		t.Helper()
		tree := open(t, t.TempDir())
		return storetest.Backend{
			Connect: func() store.Store { return tree.Connect() },
			Expire:  func(s store.Store) { s.(*Conn).Expire() },
		}
	})
}

func randomOp() *rapid.Generator[store.Op] {
	return rapid.Custom(func(t *rapid.T) store.Op {
		return store.Op{
			Kind:    rapid.SampledFrom([]store.OpKind{store.OpCreate, store.OpCreate, store.OpSet, store.OpDelete}).Draw(t, "kind"),
			Path:    rapid.SampledFrom([]string{"/a", "/a/b", "/a/b/c", "/a-b", "/b", "/"}).Draw(t, "path"),
			Data:    rapid.SampledFrom([][]byte{nil, {}, []byte("data")}).Draw(t, "data"),
			Mode:    rapid.SampledFrom([]store.Mode{store.Persistent, store.Ephemeral, store.Sequential}).Draw(t, "mode"),
			Version: rapid.Int32Range(store.AnyVersion, 0).Draw(t, "version"),
		}
	})
}

func TestTheFileHoldsExactlyThePersistentNodes(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir := t.TempDir()
		tree := open(t, dir)
		c := tree.Connect()
		for _, txns := range rapid.SliceOfN(rapid.SliceOfN(rapid.SliceOfN(randomOp(), 1, 2), 1, 15), 1, 3).Draw(rt, "batches") {
			c.MultiEach(t.Context(), txns)
		}
		c.Expire()
		before := snapshot(t, c)
		closeTree(t, tree)
		tree = open(t, dir)
		defer closeTree(t, tree)
		if diff := cmp.Diff(before, snapshot(t, tree.Connect())); diff != "" {
			rt.Fatal(diff)
		}
	})
}

func TestACrashLosesEphemeralsAndReusesNoNumber(t *testing.T) {
	dir := t.TempDir()
	var lastZxid int64
	for life := range 3 {
		c := open(t, dir).Connect()
		if path := write(t, c, store.Create("/n", nil, store.Sequential))[0].Path; path != fmt.Sprintf("/n%010d", life) {
			t.Errorf("life %d drew %s", life, path)
		}
		zxid := write(t, c, store.Create("/broker", nil, store.Ephemeral), store.Set("/broker", nil, 0))[1].Stat.Czxid
		if zxid <= lastZxid {
			t.Errorf("zxid %d follows %d", zxid, lastZxid)
		}
		lastZxid = zxid

		// A copy of the open file is what a crash would leave.
		image := readFile(t, dir)
		dir = t.TempDir()
		writeFile(t, dir, image)
	}
}

func readFile(tb testing.TB, dir string) []byte {
	tb.Helper()
	image, err := os.ReadFile(filepath.Join(dir, FileName))
	if err != nil {
		tb.Fatal(err)
	}
	return image
}

func writeFile(t *testing.T, dir string, image []byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, FileName), image, 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantOpenError(t *testing.T, want string, dirs ...string) {
	t.Helper()
	if _, err := Open(dirs, Options{}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestTheFileIsMadeByTheFirstWriteAndSoughtEverywhere(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	closeTree(t, open(t, first, second))
	tree := open(t, first, second)
	if found, err := Exists([]string{first, second}); found || err != nil {
		t.Errorf("opening alone made a file, or: %v", err)
	}
	write(t, tree.Connect(), store.Create("/a", nil, store.Persistent))
	wantOpenError(t, "in use by another process", first)
	closeTree(t, tree)

	unreadable := filepath.Join(first, FileName) // not a directory
	wantOpenError(t, "cannot be read", second, unreadable)
	if tree = open(t, unreadable, second, first); tree.Dir() != first {
		t.Errorf("the tree is in %s, not in the directory that has its file", tree.Dir())
	}
	writeFile(t, second, readFile(t, first))
	wantOpenError(t, "two metadata stores", first, second)
}

func TestDamageIsReportedWithTheWayOut(t *testing.T) {
	dir := t.TempDir()
	write(t, open(t, dir).Connect(), store.Create("/a", bytes.Repeat([]byte("payload"), 5000), store.Persistent))
	image, page := readFile(t, dir), os.Getpagesize()
	for name, damaged := range map[string][]byte{
		"empty":        {},
		"foreign":      bytes.Repeat([]byte("text"), 10000),
		"truncated":    image[:5*page],
		"flipped bit":  bytes.Replace(image, []byte("payload"), []byte("paylo`d"), 1),
		"zeroed pages": append(bytes.Clone(image[:2*page]), make([]byte, len(image)-2*page)...),
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, dir, damaged)
			wantOpenError(t, "millrace metadata rebuild", dir)
			if !bytes.Equal(readFile(t, dir), damaged) {
				t.Error("the damaged file was changed")
			}
		})
	}
}

func TestAFlippedBitInAPageHeaderIsRefusedOrHarmless(t *testing.T) {
	dir := t.TempDir()
	tree := open(t, dir)
	c := tree.Connect()
	c.MultiEach(t.Context(), partitionTxns("", 30))
	write(t, c, store.Set("/0", nil, 0)) // frees some pages
	want, image := snapshot(t, c), readFile(t, dir)
	used, err := tree.file.usedBytes()
	if err != nil {
		t.Fatal(err)
	}
	const headerAndFirstEntry = 32
	pageBytes := os.Getpagesize()
	for page := 2 * pageBytes; page < int(used); page += pageBytes {
		for position := page; position < page+headerAndFirstEntry; position++ {
			damaged, dir := bytes.Clone(image[:used]), t.TempDir()
			damaged[position] ^= 1
			writeFile(t, dir, damaged)
			tree, err := Open([]string{dir}, Options{})
			if err != nil {
				continue
			}
			tree.file.db.NoSync = true
			c := tree.Connect()
			if !reflect.DeepEqual(want, snapshot(t, c)) {
				t.Fatalf("damage at byte %d changed the tree", position)
			}
			write(t, c, store.Set("/0", nil, 1), store.Set("/9", nil, 0))
			closeTree(t, tree)
		}
	}
}

func TestAFailedWriteIsUndoneAndEndsWriting(t *testing.T) {
	failures := make(chan error, 1)
	tree, err := Open([]string{t.TempDir()}, Options{OnFailure: func(err error) { failures <- err }})
	if err != nil {
		t.Fatal(err)
	}
	c := tree.Connect()
	write(t, c, store.Create("/a", nil, store.Persistent))
	before := snapshot(t, c)
	if err := tree.file.handle.Close(); err != nil {
		t.Fatal(err)
	}
	_, err = c.Multi(t.Context(), store.Set("/a", []byte("x"), 0), store.Create("/b", nil, store.Persistent))
	if reported := <-failures; !errors.Is(err, fs.ErrClosed) || !errors.Is(reported, err) {
		t.Errorf("write failed with %v, callback got %v", err, reported)
	}
	if _, later := c.Multi(t.Context(), store.Create("/e", nil, store.Ephemeral)); !errors.Is(later, err) {
		t.Errorf("a later write gave %v", later)
	}
	if diff := cmp.Diff(before, snapshot(t, c)); diff != "" {
		t.Error(diff)
	}
	if tree.Close() == nil {
		t.Error("Close hid the broken file")
	}
}

func TestOnlyAWriteCanBeHarmlesslyOutOfSpace(t *testing.T) {
	if !outOfSpace(&fs.PathError{Op: "write", Err: syscall.ENOSPC}) ||
		outOfSpace(&fs.PathError{Op: "sync", Err: syscall.ENOSPC}) || outOfSpace(syscall.ENOSPC) {
		t.Error("a failed fsync must never be retried, and a refused write may be")
	}
}

func partitionTxns(topic string, count int) [][]store.Op {
	txns := make([][]store.Op, count)
	for i := range txns {
		path := fmt.Sprint(topic, "/", i)
		txns[i] = []store.Op{store.Create(path, nil, store.Persistent), store.Create(path+"/state", make([]byte, 80), store.Persistent)}
	}
	return txns
}

func TestDeletingATopicNeedsNoNewDiskSpace(t *testing.T) {
	dir := t.TempDir()
	tree := open(t, dir)
	c := tree.Connect()
	write(t, c, store.Create("/topic", nil, store.Persistent))
	c.MultiEach(t.Context(), partitionTxns("/topic", 4000))
	allocated := tree.file.allocatedBytes
	if err := store.DeleteTree(t.Context(), c, "/topic"); err != nil {
		t.Fatal(err)
	}
	if used, err := tree.file.usedBytes(); err != nil || used > allocated {
		t.Errorf("the deletion used %d bytes of %d allocated before it, %v", used, allocated, err)
	}
}

func FuzzDecodeNode(f *testing.F) {
	key := []byte("/a")
	f.Add(encodeNode(key, &node{data: []byte("data"), sequence: 3})[checksumBytes:])
	f.Fuzz(func(t *testing.T, body []byte) {
		n, err := decodeNode(key, append(binary.BigEndian.AppendUint32(nil, checksum(key, body)), body...))
		if err != nil {
			return
		}
		if again, err := decodeNode(key, encodeNode(key, n)); err != nil || !cmp.Equal(n, again, cmp.AllowUnexported(node{})) {
			t.Errorf("%+v came back as %+v, %v", n, again, err)
		}
	})
}

func BenchmarkFirstWrite(b *testing.B) {
	for b.Loop() {
		tree := open(b, b.TempDir())
		write(b, tree.Connect(), store.Create("/a", nil, store.Persistent))
		closeTree(b, tree)
	}
}

func BenchmarkOpen10000Partitions(b *testing.B) {
	dir := b.TempDir()
	tree := open(b, dir)
	tree.Connect().MultiEach(b.Context(), partitionTxns("", 10_000))
	closeTree(b, tree)
	b.ReportAllocs()
	for b.Loop() {
		closeTree(b, open(b, dir))
	}
}
