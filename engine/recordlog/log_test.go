package recordlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error with %q", err, cause)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func open(t *testing.T, dir string, settings *Settings) *Log {
	t.Helper()
	l, err := Open(dir, "events", settings)
	ok(t, err)
	t.Cleanup(func() { ok(t, l.Close()) })
	return l
}

func openReader(t *testing.T, dir string) *Reader {
	t.Helper()
	r, err := OpenReader(dir, "events", 0)
	ok(t, err)
	return r
}

// add makes one append of records that are given as key=value.
func add(t *testing.T, l *Log, pairs ...string) {
	t.Helper()
	var records []Record
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		records = append(records, Record{Key: []byte(key), Value: []byte(value)})
	}
	_, err := l.AppendUnsynced(records...)
	ok(t, err)
}

func collect(records iter.Seq2[Record, error]) (all []Record, err error) {
	for r, err := range records {
		if err != nil {
			return all, err
		}
		all = append(all, r)
	}
	return all, nil
}

func contents(t *testing.T, r *Reader, from int64) string {
	t.Helper()
	records, err := collect(r.Records(from))
	ok(t, err)
	var text []string
	for _, r := range records {
		text = append(text, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
	}
	return strings.Join(text, " ")
}

// bothWays runs a test on the owner's reader, and on one of the files.
func bothWays(t *testing.T, settings *Settings, test func(t *testing.T, l *Log, r *Reader)) {
	t.Helper()
	t.Run("own", func(t *testing.T) {
		l := open(t, t.TempDir(), settings)
		test(t, l, l.Reader)
	})
	t.Run("files", func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, settings)
		test(t, l, openReader(t, dir))
	})
}

func TestRecordsComeBackAsTheyWereWritten(t *testing.T) {
	bothWays(t, nil, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		at := time.UnixMilli(1_700_000_000_123)
		want := []Record{
			{Time: at, Key: []byte("k"), Value: []byte("v"), Headers: []Header{{Key: []byte("a"), Value: []byte("1")}, {Key: []byte("b")}}},
			{Offset: 1, Time: at.Add(-time.Hour), Key: []byte{}, Value: nil},
			{Offset: 2, Time: at, Key: nil, Value: []byte{}},
			{Offset: 3, Time: time.UnixMilli(-86_400_000), Value: []byte("before 1970")},
		}
		end, err := l.Append(want...)
		ok(t, err)
		same(t, end, 4)
		got, err := collect(r.Records(Oldest))
		ok(t, err)
		same(t, got, want)
	})
}

func TestAReadBeginsAtItsOffsetAndCrossesSegments(t *testing.T) {
	bothWays(t, &Settings{SegmentBytes: 20_000}, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		const n = 900
		for i := 0; i < n; i += 3 {
			add(t, l, fmt.Sprint(i, "=", strings.Repeat("x", 100)), fmt.Sprint(i+1), fmt.Sprint(i+2))
		}
		for from := int64(0); from <= n; from += 50 {
			records, err := collect(r.Records(from))
			ok(t, err)
			same(t, int64(len(records)), n-from)
			for i, record := range records {
				same(t, string(record.Key), fmt.Sprint(from+int64(i)))
			}
		}
		for _, from := range []int64{n + 1, -2} {
			if _, err := collect(r.Records(from)); !errors.Is(err, ErrOutOfRange) {
				t.Errorf("from %d: %v", from, err)
			}
		}
	})
}

func TestRecordsThatAreKeptDoNotChange(t *testing.T) {
	bothWays(t, nil, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		sizes := []int{10, 3 << 20, 200_000, 4000, 5000, 200_000, 10}
		for i, size := range sizes {
			add(t, l, fmt.Sprint(i, "=", strings.Repeat(fmt.Sprint(i), size)))
		}
		records, err := collect(r.Records(0))
		ok(t, err)
		for _, record := range records {
			_, _ = append(record.Key, "spill"...), append(record.Value, "spill"...)
		}
		for i, size := range sizes {
			key := []byte(fmt.Sprint(i))
			if !bytes.Equal(records[i].Key, key) || !bytes.Equal(records[i].Value, bytes.Repeat(key, size)) {
				t.Errorf("record %d has changed", i)
			}
		}
	})
}

func TestOffsetAt(t *testing.T) {
	bothWays(t, &Settings{SegmentBytes: 30_000}, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		began := time.Now().Truncate(time.Second)
		for i := range 100 {
			record := Record{Time: began.Add(time.Duration(i) * time.Second), Value: make([]byte, 1000)}
			_, err := l.AppendUnsynced(record)
			ok(t, err)
		}
		for after, want := range map[time.Duration]int64{-time.Hour: 0, 0: 0, 41500 * time.Millisecond: 42, 99 * time.Second: 99, time.Hour: 100} {
			offset, err := r.OffsetAt(began.Add(after))
			ok(t, err)
			same(t, offset, want)
		}
	})
}

func TestAnAppendIsOnTheDiskWhenItReturns(t *testing.T) {
	l := open(t, t.TempDir(), nil)
	for _, size := range []int{10, 10, 1 << 20, 10} {
		end, err := l.Append(Record{Value: make([]byte, size)})
		ok(t, err)
		same(t, l.own.log.Replica().Durable(), end)
	}
	add(t, l, "a=1")
	ok(t, l.Sync())
	same(t, l.own.log.Replica().Durable(), 5)
}

func TestOnlyOneAppendAtAnOffsetWins(t *testing.T) {
	l := open(t, t.TempDir(), nil)
	const writers, each = 4, 10
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for won := 0; won < each; {
				_, at, _ := l.Bounds()
				_, err := l.AppendAt(at, Record{Value: []byte(fmt.Sprint(at))})
				if _, end, _ := l.Bounds(); end <= at || err != nil && !errors.Is(err, ErrConflict) {
					t.Errorf("the log ends at %d after an append at %d, which gave %v", end, at, err)
					return
				}
				if err == nil {
					won++
				}
			}
		})
	}
	running.Wait()
	records, err := collect(l.Records(0))
	ok(t, err)
	same(t, len(records), writers*each)
	for _, r := range records {
		same(t, string(r.Value), fmt.Sprint(r.Offset))
	}
}

func TestFollowSeesEveryRecordOnceUntilItsContextEnds(t *testing.T) {
	bothWays(t, &Settings{SegmentBytes: 2000}, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		const writers, each = 4, 50
		var running sync.WaitGroup
		defer running.Wait()
		for range writers {
			running.Go(func() {
				for range each {
					if _, err := l.Append(Record{Value: []byte("v")}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		next := int64(0)
		for record, err := range r.Follow(ctx, Oldest) {
			ok(t, err)
			same(t, record.Offset, next)
			if next++; next == writers*each {
				time.AfterFunc(time.Millisecond, cancel)
			}
		}
		same(t, next, writers*each)
	})
}

func TestAClosedLogSaysSo(t *testing.T) {
	l := open(t, t.TempDir(), nil)
	add(t, l, "a=1")
	var errs []error
	for _, err := range l.Follow(t.Context(), 0) {
		if errs = append(errs, err); err == nil {
			ok(t, l.Close())
		}
	}
	_, appendErr := l.Append(Record{})
	_, emptyErr := l.Append()
	_, atErr := l.AppendAt(0, Record{})
	for i, err := range append(errs[1:], appendErr, emptyErr, atErr, l.Sync()) {
		if !errors.Is(err, ErrClosed) || len(errs) != 2 {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

func TestCompactNow(t *testing.T) {
	bothWays(t, &Settings{Compact: true, SegmentBytes: 200}, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		ok(t, l.Compact(t.Context()))
		for i := range 10 {
			add(t, l, fmt.Sprint("a=", i), fmt.Sprint("b=", i))
		}
		ok(t, l.Compact(t.Context()))
		same(t, contents(t, r, 3), "18:a=9 19:b=9")
		add(t, l, "a=last")
		ok(t, l.Compact(t.Context()))
		same(t, contents(t, r, Oldest), "19:b=9 20:a=last")
		if _, err := l.Append(Record{Key: []byte("c")}, Record{}); !errors.Is(err, batch.ErrInvalidRecord) {
			t.Errorf("a record without a key gave %v", err)
		}
		same(t, contents(t, r, 21), "")
	})
	refused(t, open(t, t.TempDir(), nil).Compact(t.Context()), "not set to be compacted")
}

func TestAReadBesideCompactionMissesNoKey(t *testing.T) {
	bothWays(t, &Settings{Compact: true, SegmentBytes: 400}, func(t *testing.T, l *Log, r *Reader) {
		t.Helper()
		const rounds = 8
		done := make(chan struct{})
		go func() {
			defer close(done)
			for round := range rounds * 4 {
				kept := Record{Key: []byte(strconv.Itoa(round))}
				_, err := l.AppendUnsynced(kept, Record{Key: []byte("churn"), Value: make([]byte, 100)})
				if round%4 == 3 {
					err = errors.Join(err, l.Compact(t.Context()))
				}
				if err != nil {
					t.Error(err)
				}
			}
		}()
		defer func() { <-done }()
		for seen := 0; seen < rounds*4 && !t.Failed(); {
			records, err := collect(r.Records(Oldest))
			ok(t, err)
			records = slices.DeleteFunc(records, func(r Record) bool { return string(r.Key) == "churn" })
			for i, record := range records {
				same(t, string(record.Key), strconv.Itoa(i))
			}
			if len(records) < seen {
				t.Fatalf("read %d keys, after %d", len(records), seen)
			}
			seen = len(records)
		}
	})
}

func TestSettingsSurviveReopening(t *testing.T) {
	dir := t.TempDir()
	given := Settings{Retention: time.Hour, RetentionBytes: 1 << 30, Compact: true, SegmentBytes: 1 << 20}
	reopen := func(settings *Settings, want Settings) {
		t.Helper()
		l := open(t, dir, settings)
		if got := l.own.log.Config(); got != want.config() {
			t.Errorf("the settings are %+v, want %+v", got, want)
		}
		ok(t, l.Close())
	}
	reopen(nil, Settings{})
	reopen(&given, given)
	reopen(nil, given)

	path := filepath.Join(dir, logdir.SettingsFile)
	ok(t, os.WriteFile(path, bytes.Replace(given.encode(), []byte("36"), []byte("16"), 1), 0o644))
	_, err := Open(dir, "events", nil)
	refused(t, err, "give the settings again")
	reopen(&Settings{}, Settings{})
	reopen(nil, Settings{})
}

func TestOpenRefusesWhatIsNotItsOwn(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, nil)
	add(t, l, "a=1")
	_, err := Open(dir, "events", nil)
	refused(t, err, "use OpenReader")
	ok(t, l.Close())
	_, err = Open(dir, "evnets", &Settings{Retention: time.Second})
	refused(t, err, "holds events-0")
	_, err = Open(dir, "events", &Settings{Retention: -1})
	refused(t, err, "negative")
	_, err = Open(t.TempDir(), "../events", nil)
	refused(t, err, "cannot name a log")
	ok(t, metaprops.Write(vfs.OS{}, dir, metaprops.File{BrokerID: 1, ClusterID: "c"}))
	_, err = Open(dir, "events", nil)
	refused(t, err, "belongs to a broker")
	same(t, contents(t, openReader(t, dir), 0), "0:a=1")
}

func FuzzDecodeSettings(f *testing.F) {
	f.Add(Settings{Retention: time.Hour, Compact: true}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := decodeSettings(data); err == nil {
			again, err := decodeSettings(s.encode())
			ok(t, errors.Join(err, s.check()))
			same(t, again, s)
		}
	})
}
