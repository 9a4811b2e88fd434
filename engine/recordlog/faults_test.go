package recordlog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestAWrongDigitInTheStartHidesNoRecord(t *testing.T) {
	d := newBrokerDir(t)
	d.write(0, batchOf(0, "a", "b", "c", "d"))
	d.commit()
	d.checkpoint(logdir.LogStartCheckpoint, 1)
	ok(t, layout.WriteStartsCopy(vfs.OS{}, d.path, logdir.Offsets{{Topic: "events"}: 1}.Encode()))
	for _, wrong := range []string{"0\n1\nevents 0 3\n", "0\n1\nevents 0 0\n", "0\n1\nevents 0 !\n"} {
		ok(t, os.WriteFile(filepath.Join(d.path, logdir.LogStartCheckpoint), []byte(wrong), 0o644))
		same(t, contents(t, openReader(t, d.path), Oldest), "1:b= 2:c= 3:d=")
	}
}

func TestATruncationOfWhatIsNotCommittedIsNoDamage(t *testing.T) {
	d := newBrokerDir(t)
	var b batch.Builder
	b.Add(1, nil, make([]byte, 100<<10))
	large := b.Build()
	d.write(0, large, large)
	d.commit()
	d.write(0, large)
	read := 0
	for _, err := range openReader(t, d.path).Records(0) {
		ok(t, err)
		ok(t, os.Truncate(d.file(0, ".log"), 2*int64(len(large))))
		read++
	}
	same(t, read, 2)
}

func TestTheOutputOfACompactionMayEndAfterAGap(t *testing.T) {
	d := newBrokerDir(t)
	d.write(0, batchOf(0, "a"))
	d.end = 3
	d.write(0, batchOf(0, "b"))
	ok(t, os.Rename(d.file(0, ".log"), d.file(0, ".log.swap")))
	d.end = 2
	d.write(2, batchOf(0, "b"), batchOf(0, "b"))
	d.write(4, batchOf(0, "c"))
	d.commit()
	same(t, contents(t, openReader(t, d.path), 0), "0:a= 3:b= 4:c=")
}

func TestOffsetAtBefore1970(t *testing.T) {
	bothWays(t, nil, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		year := func(y int) time.Time { return time.Date(y, 1, 1, 0, 0, 0, 0, time.UTC) }
		_, err := l.Append(Record{Time: year(1950)}, Record{Time: year(1960)}, Record{Time: year(1980)})
		ok(t, err)
		for y, want := range map[int]int64{1: 0, 1950: 0, 1955: 1, 1965: 2, 1975: 2, 1985: 3} {
			offset, err := r.OffsetAt(year(y))
			ok(t, err)
			same(t, offset, want)
		}
	})
}

func TestCloseReportsRecordsThatItCouldNotSync(t *testing.T) {
	dir := t.TempDir()
	l, err := Open(dir, "events", &Settings{SegmentBytes: 3 << 20})
	ok(t, err)
	large := Record{Value: make([]byte, 2<<20)}
	_, err = l.AppendUnsynced(large)
	ok(t, err)
	ok(t, os.RemoveAll(filepath.Join(dir, "events-0")))
	_, err = l.AppendUnsynced(large)
	refused(t, err, "has failed")
	if err := l.Close(); !errors.Is(err, engine.ErrOffline) {
		t.Errorf("got %v", err)
	}
}

func TestRetentionAppliesToAProgramThatRunsBriefly(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, &Settings{RetentionBytes: 1, SegmentBytes: 100})
	for _, pair := range []string{"a=1", "b=2", "c=3"} {
		add(t, l, pair)
	}
	ok(t, l.Close())
	same(t, contents(t, open(t, dir, nil).Reader, Oldest), "2:c=3")
}

func TestARetentionWithoutAUnitIsRefused(t *testing.T) {
	l, err := Open(t.TempDir(), "events", &Settings{Retention: 604800000})
	if err == nil {
		ok(t, l.Close())
	}
	refused(t, err, "less than a second")
}

func TestErrorsNameNoSettingOfABroker(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	ok(t, os.WriteFile(file, nil, 0o644))
	_, notDir := Open(file, "events", nil)
	_, noDir := Open("", "events", nil)
	l := open(t, t.TempDir(), &Settings{SegmentBytes: 100})
	_, aboveSegment := l.Append(Record{Value: bytes.Repeat([]byte("x"), 100)})
	_, aboveLimit := l.Append(Record{Value: make([]byte, maxAppendBytes)})
	for err, want := range map[error]string{
		notDir: "not a directory", noDir: "no directory", aboveSegment: "Settings.SegmentBytes", aboveLimit: "64 MiB",
	} {
		if text := err.Error(); !strings.Contains(text, want) || strings.Contains(text, "log.dirs") || strings.Contains(text, ".bytes") {
			t.Errorf("got %q, want %q", text, want)
		}
	}
	if !errors.Is(aboveSegment, engine.ErrBatchLargerThanSegment) || !errors.Is(aboveLimit, batch.ErrTooLarge) {
		t.Errorf("got %v and %v", aboveSegment, aboveLimit)
	}
}

func TestOpenLeavesABrokersDirectoryAsItIs(t *testing.T) {
	d := newBrokerDir(t)
	lock := filepath.Join(d.path, logdir.LockFile) // Left by a crash, which it is a sign of.
	ok(t, os.WriteFile(lock, nil, 0o644))
	_, err := Open(d.path, "events", nil)
	refused(t, err, "belongs to a broker")
	_, err = os.Stat(lock)
	ok(t, err)
}

func TestOffsetAtGoesOnBesideCompaction(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, &Settings{Compact: true, SegmentBytes: 100})
	const segments = 60
	for i := range segments {
		add(t, l, fmt.Sprint(i))
	}
	r, done := openReader(t, dir), make(chan error, 1)
	go func() { done <- l.Compact(t.Context()) }()
	for len(done) == 0 {
		offset, err := r.OffsetAt(time.Now().Add(time.Hour))
		ok(t, err)
		same(t, offset, segments)
	}
	ok(t, <-done)
}

func TestAReaderOutlivesPositionsBeyondTheEndOfAFile(t *testing.T) {
	d := newBrokerDir(t)
	d.write(0, batchOf(0, "a"), batchOf(0, "a"), batchOf(0, "a"), batchOf(0, "a"))
	d.commit()
	r := openReader(t, d.path)
	same(t, contents(t, r, 3), "3:a=")

	ok(t, os.Remove(d.file(0, ".log")))
	d.end = 3
	d.write(0, batchOf(0, "a"), batchOf(0, "b"))
	d.commit()
	same(t, contents(t, r, 4), "4:b=")

	ok(t, os.WriteFile(d.file(0, ".index"), []byte{0, 0, 0, 3, 0, 0, 9, 9}, 0o644))
	same(t, contents(t, r, 4), "4:b=")
}

func TestOpenReportsFilesThatHaveGone(t *testing.T) {
	for name, c := range map[string]struct{ lost, accept, rest string }{
		"the first segment": {"events-0/00000000000000000000.*", "events-0/" + logdir.IncompleteFile, "1:b=2"},
		"all segments":      {"events-0", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := open(t, dir, &Settings{SegmentBytes: 100})
			add(t, l, "a=1")
			add(t, l, "b=2")
			ok(t, l.Close())
			lost, err := filepath.Glob(filepath.Join(dir, c.lost))
			ok(t, err)
			for _, path := range lost {
				ok(t, os.RemoveAll(path))
			}
			accept := filepath.Join(dir, c.accept)
			for range 2 {
				if l, err = Open(dir, "events", nil); err == nil {
					ok(t, l.Close())
				}
				refused(t, err, "remove "+accept+" ")
			}
			ok(t, os.RemoveAll(accept))
			same(t, contents(t, open(t, dir, nil).Reader, Oldest), c.rest)
		})
	}
}
