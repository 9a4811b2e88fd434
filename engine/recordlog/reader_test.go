package recordlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// brokerDir is a log directory whose files a test writes as a broker would.
type brokerDir struct {
	t    *testing.T
	path string
	end  int64
}

func newBrokerDir(t *testing.T) *brokerDir {
	t.Helper()
	d := &brokerDir{t: t, path: t.TempDir()}
	ok(t, os.Mkdir(filepath.Join(d.path, "events-0"), 0o755))
	ok(t, metaprops.Write(vfs.OS{}, d.path, metaprops.File{BrokerID: 1, ClusterID: "c"}))
	return d
}

func (d *brokerDir) file(base int64, suffix string) string {
	return segment.Path(filepath.Join(d.path, "events-0"), base, suffix)
}

func (d *brokerDir) write(base int64, batches ...batch.Batch) {
	d.t.Helper()
	file, err := os.OpenFile(d.file(base, ".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	ok(d.t, err)
	for _, b := range batches {
		b.SetBaseOffset(d.end)
		d.end = b.LastOffset() + 1
		_, err := file.Write(b)
		ok(d.t, err)
	}
	ok(d.t, file.Close())
}

func (d *brokerDir) checkpoint(file string, offset int64) {
	d.t.Helper()
	ok(d.t, vfs.ReplaceFile(vfs.OS{}, filepath.Join(d.path, file), logdir.Offsets{{Topic: "events"}: offset}.Encode()))
}

func (d *brokerDir) commit() { d.checkpoint(logdir.HighWatermarkCheckpoint, d.end) }

// batchOf returns one with a record for each key, within a transaction unless the producer is 0.
func batchOf(producer int64, keys ...string) batch.Batch {
	b := batch.Builder{Codec: batch.LZ4}
	if producer != 0 {
		b.Producer, b.Transactional = &batch.Producer{ID: producer}, true
	}
	for _, key := range keys {
		b.Add(1, []byte(key), nil)
	}
	return b.Build()
}

func markerOf(producer int64, commit bool) batch.Batch {
	return batch.NewMarker(producer, 0, batch.Marker{Commit: commit}, 1)
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	d := newBrokerDir(t)
	d.write(0, batchOf(1, "aborted"), batchOf(2, "a"), batchOf(0, "b"), markerOf(1, false), batchOf(1, "c"))
	d.write(5, markerOf(2, true), markerOf(1, true), batchOf(2, "open"), batchOf(0, "d"))
	d.commit()
	r := openReader(t, d.path)
	same(t, contents(t, r, 0), "1:a= 2:b= 4:c=")
	same(t, contents(t, r, 4), "4:c=")

	var followed []string
	for record, err := range r.Follow(t.Context(), 4) {
		ok(t, err)
		if followed = append(followed, string(record.Key)); len(followed) == 2 {
			break
		}
		d.write(5, markerOf(2, false))
		d.commit()
	}
	same(t, followed, []string{"c", "d"})
}

func TestRecordsWaitsForABrokerToCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newBrokerDir(t)
		d.write(0, batchOf(0, "a"))
		d.commit()
		d.write(0, batchOf(0, "b"))
		r := openReader(t, d.path)
		records, err := collect(r.Records(0))
		refused(t, err, "from offset 1 on are not known to be committed")
		same(t, len(records), 1)

		time.AfterFunc(5*time.Second, func() {
			d.write(0, batchOf(0, "later"))
			d.commit()
		})
		same(t, contents(t, r, 0), "0:a= 1:b=")
	})
}

func TestDeletedRecordsAreNotRead(t *testing.T) {
	d := newBrokerDir(t)
	d.write(0, batchOf(0, "a", "b", "c"))
	d.commit()
	d.checkpoint(logdir.LogStartCheckpoint, 2)
	r := openReader(t, d.path)
	same(t, contents(t, r, Oldest), "2:c=")
	if _, err := collect(r.Records(1)); !errors.Is(err, ErrOutOfRange) {
		t.Errorf("got %v", err)
	}
}

func TestATailThatIsBeingWrittenIsTheEnd(t *testing.T) {
	for name, tail := range map[string][]byte{"half a batch": batchOf(0, "b")[:65], "preallocated": make([]byte, 4096)} {
		t.Run(name, func(t *testing.T) {
			d := newBrokerDir(t)
			ok(t, os.WriteFile(d.file(0, ".log"), append(batchOf(0, "a"), tail...), 0o644))
			ok(t, os.WriteFile(d.file(0, ".index"), make([]byte, 4096), 0o644))
			d.checkpoint(logdir.HighWatermarkCheckpoint, 1)
			same(t, contents(t, openReader(t, d.path), 0), "0:a=")
		})
	}
}

func TestAReaderTakesTheOutputOfACompactionThatIsUnderWay(t *testing.T) {
	d := newBrokerDir(t)
	d.write(0, batchOf(0, "a"), batchOf(0, "b"))
	ok(t, os.Rename(d.file(0, ".log"), d.file(0, ".log.swap")))
	d.end = 1
	d.write(1, batchOf(0, "b"))
	d.write(2, batchOf(0, "c"))
	d.commit()
	same(t, contents(t, openReader(t, d.path), 0), "0:a= 1:b= 2:c=")
}

func TestDamageIsNeverPassedOver(t *testing.T) {
	size := len(batchOf(0, "0"))
	flip := func(base int64, position int) func(*brokerDir) error {
		return func(d *brokerDir) error {
			data, err := os.ReadFile(d.file(base, ".log"))
			data[position] ^= 8
			return errors.Join(err, os.WriteFile(d.file(base, ".log"), data, 0o644))
		}
	}
	for name, c := range map[string]struct {
		damage func(*brokerDir) error
		intact int
	}{
		"a record":                     {flip(2, size-3), 2},
		"an offset":                    {flip(2, 7), 2},
		"the last offset of a segment": {flip(2, size+7), 3},
		"the last offset of the log":   {flip(4, size+7), 5},
		"a missing segment":            {func(d *brokerDir) error { return os.Remove(d.file(2, ".log")) }, 2},
		"a cut segment":                {func(d *brokerDir) error { return os.Truncate(d.file(2, ".log"), int64(size)) }, 3},
		"a cut log":                    {func(d *brokerDir) error { return os.Truncate(d.file(4, ".log"), int64(size)) }, 5},
	} {
		t.Run(name, func(t *testing.T) {
			d := newBrokerDir(t)
			for i := range int64(6) {
				d.write(i-i%2, batchOf(0, fmt.Sprint(i)))
			}
			d.commit()
			ok(t, c.damage(d))
			records, err := collect(openReader(t, d.path).Records(0))
			if len(records) != c.intact || !errors.Is(err, engine.ErrCorruptLog) {
				t.Errorf("got %d records and %v, want %d and damage", len(records), err, c.intact)
			}
		})
	}
}

func TestAReaderDoesNotGoOnInAnotherTopicOfTheSameName(t *testing.T) {
	d := newBrokerDir(t)
	d.write(0, batchOf(0, "a"))
	metadata := filepath.Join(d.path, "events-0", logdir.MetadataFile)
	ok(t, os.WriteFile(metadata, logdir.EncodeMetadata(kafka.TopicID{1}), 0o644))
	r := openReader(t, d.path)
	ok(t, os.WriteFile(metadata, logdir.EncodeMetadata(kafka.TopicID{2}), 0o644))
	_, err := collect(r.Records(0))
	refused(t, err, "has been deleted")
	if _, err := OpenReader(d.path, "events", 1); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a partition that is missing gave %v", err)
	}
}

func TestAReaderRefusesALogWhoseRecordsAreOnlyInTheJournal(t *testing.T) {
	dir, cut := t.TempDir(), t.TempDir()
	l := open(t, dir, nil)
	for range 3 {
		_, err := l.Append(Record{Value: []byte("v")})
		ok(t, err)
	}
	ok(t, os.CopyFS(cut, os.DirFS(dir)))
	path := segment.Path(filepath.Join(cut, "events-0"), 0, ".log")
	ok(t, os.Truncate(path, l.own.log.Size()*2/3))
	_, err := OpenReader(cut, "events", 0)
	refused(t, err, "millrace log apply")
	same(t, strings.Count(contents(t, open(t, cut, nil).Reader, 0), "=v"), 3)
}
