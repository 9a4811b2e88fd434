package resume

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

var sample = &Point{
	Prefix: segment.Prefix{
		Base: 1, End: 2, Size: 3, LastBatch: 4, Newest: index.TimeEntry{TimestampMs: 5, Offset: 6},
		OffsetEntries: 7, TimeEntries: 8, AbortEntries: 9, Digest: 10,
	},
	Producers: []producers.SnapshotEntry{{ProducerID: 11}},
}

func TestTheFormatIsAsDocumented(t *testing.T) {
	data := sample.encode()
	// The position of each field's last byte.
	for position, want := range map[int]byte{5: 1, 9: 56, 17: 1, 25: 2, 33: 3, 41: 4, 49: 5, 57: 6, 61: 7, 65: 8, 69: 9, 73: 10} {
		if data[position] != want {
			t.Errorf("byte %d is %d, want %d", position, data[position], want)
		}
	}
	if !bytes.Equal(data[74:], producers.EncodeSnapshot(sample.Producers)) {
		t.Error("the snapshot does not begin at byte 74")
	}
	if got, err := decode(append(data, "the rest of a longer point"...)); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("decoded %+v, %v", got, err)
	}
}

func TestATornPointIsNoPoint(t *testing.T) {
	data := sample.encode()
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 1
		for _, torn := range [][]byte{data[:i], flipped} {
			if _, err := decode(torn); !errors.Is(err, logdir.ErrMalformed) {
				t.Fatalf("torn at byte %d: got %v", i, err)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := decode(data); err == nil && !bytes.HasPrefix(data, p.encode()) {
			t.Errorf("%+v does not encode to what it was decoded from", p)
		}
	})
}

func due(backlogs []*Backlog) []*Backlog {
	return Due(backlogs, func(b *Backlog) *Backlog { return b }, TotalBudget)
}

func TestTheBacklogIsBoundedWithFewPoints(t *testing.T) {
	const step, appended = LogBudget / 4, 8 << 30
	for logs, maxPointsPerGiB := range map[int]int{1: 16, 4: 16, 100: 300, 5000: 2048} {
		backlogs := make([]*Backlog, logs)
		for i := range backlogs {
			backlogs[i] = &Backlog{}
		}
		points := 0
		for range appended / step {
			for _, b := range backlogs {
				b.Add(step / int64(logs))
			}
			for _, b := range due(backlogs) {
				b.Add(-b.Work())
				points++
			}
			var total int64
			for _, b := range backlogs {
				if b.Work() >= LogBudget {
					t.Fatalf("one of %d logs is left with %d", logs, b.Work())
				}
				if b.Work() >= minWork {
					total += b.Work()
				}
			}
			if total > TotalBudget {
				t.Fatalf("%d logs are left with %d", logs, total)
			}
		}
		if got := points / (appended >> 30); got > maxPointsPerGiB {
			t.Errorf("%d logs take %d points a GiB, want at most %d", logs, got, maxPointsPerGiB)
		}
	}
}

func TestLargePointsAreRarer(t *testing.T) {
	b := &Backlog{}
	b.pointBytes.Store(LogBudget / 4)
	for appended := 1; appended <= 4; appended++ {
		b.Add(LogBudget)
		if got := len(due([]*Backlog{b})) > 0; got != (appended == 4) {
			t.Errorf("due after %d budgets: %v", appended, got)
		}
	}
}
