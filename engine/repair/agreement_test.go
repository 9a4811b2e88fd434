package repair

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const seeds = 60

// mishap is a copy of a log to which something has happened, and the story of it.
type mishap struct {
	*rand.Rand
	partition string
	story     []string
}

func newMishap(t *testing.T, original string, seed uint64) *mishap {
	t.Helper()
	return &mishap{Rand: rand.New(rand.NewPCG(seed, 0)), partition: duplicate(t, original), story: []string{fmt.Sprint("seed ", seed)}}
}

func (m *mishap) tell(what ...any) { m.story = append(m.story, fmt.Sprint(what...)) }

// claim puts one of the offsets into a checkpoint, as Kafka would: no copy is left that could overrule it.
func (m *mishap) claim(file string, offsets ...int64) int64 {
	offset := offsets[m.IntN(len(offsets))]
	m.tell(file, "=", offset)
	check(os.RemoveAll(filepath.Join(m.partition, "..", file+vfs.TempSuffix)))
	check(os.WriteFile(filepath.Join(m.partition, "..", file), logdir.Offsets{orders: offset}.Encode(), 0o600))
	return offset
}

func (m *mishap) remove(pattern string) {
	for _, file := range must(filepath.Glob(pattern)) {
		m.tell("removed ", filepath.Base(file))
		check(os.Remove(file))
	}
}

// loseSegment takes any segment, or the batches at its end, or nothing.
func (m *mishap) loseSegment() {
	segments := logs(m.partition)
	path := segments[m.IntN(len(segments))]
	switch m.IntN(5) {
	case 0:
		m.remove(path)
	case 1:
		m.remove(strings.TrimSuffix(path, "log") + "*")
	case 2:
		m.tell("emptied ", filepath.Base(path))
		check(os.Truncate(path, 0))
	case 3:
		m.tell("left one batch in ", filepath.Base(path))
		editFile(path, func(data []byte) []byte {
			first, _, _ := batch.Next(data)
			return first
		})
	}
}

// startUp returns whether a broker, given a copy of the log, sets it aside, finds damage or marks it incomplete; and else its end.
func startUp(t *testing.T, partition string, config engine.Config) (alarmed bool, end int64) {
	t.Helper()
	dirs := []string{filepath.Dir(duplicate(t, partition))}
	options := engine.Options{Dirs: dirs, Config: func(string) engine.Config { return config }}
	vfs.Choose(&options, unsynced{})
	e := must(engine.Open(t.Context(), options))
	defer func() { check(e.Close()) }()
	if len(e.Damaged()) > 0 {
		return true, none
	}
	log := must(e.Log(orders))
	return log.Replica().Incomplete() || len(log.Damage()) > 0, log.Bounds().End
}

// repair returns the report, and whether the log was marked incomplete. Both judges must then be content.
func (m *mishap) repair(t *testing.T, config engine.Config) (report Report, marked bool, end int64) {
	t.Helper()
	report = must(Repair(t.Context(), m.partition, quick))
	marked = os.Remove(filepath.Join(m.partition, logdir.IncompleteFile)) == nil
	found := damageIn(must(Verify(t.Context(), m.partition, quick)))
	alarmed, end := startUp(t, m.partition, config)
	if alarmed || len(found) > 0 {
		t.Errorf("%q: after the repair, start-up is alarmed: %v; verify finds:%s", m.story, alarmed, describe(found))
	}
	return report, marked, end
}

func plainLog(t *testing.T) (partition string, config engine.Config, end int64) {
	t.Helper()
	config = engine.DefaultConfig()
	config.SegmentAge, config.Retention = engine.Forever, -1
	return write(t, func(w *writer) {
		for range 200 {
			w.add(1, batch.None)
		}
	}), config, 600
}

func compactedLog(t *testing.T) (partition string, config engine.Config, end int64) {
	t.Helper()
	dir, scheduler := t.TempDir(), sched.New(2, nil)
	defer scheduler.Close()
	config = engine.DefaultConfig()
	config.SegmentBytes, config.Compact, config.Delete, config.MinCleanableRatio = 2<<10, true, false, 0
	config.SegmentAge = engine.Forever
	options := engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}
	sched.Choose(&options, scheduler)
	e := must(engine.Open(t.Context(), options))
	log := must(e.Create(orders, engine.TopicID{1}))
	for i := range 200 {
		var b batch.Builder
		b.Add(epochMs, []byte{byte(i * min(i%3, 1))}, []byte("every third is overwritten"))
		must(log.Append(b.Build(), engine.AppendOptions{}))
		if i == 130 {
			check(scheduler.RunNow(engine.TaskCompaction))
		}
	}
	check(e.Close())
	check(must(engine.Open(t.Context(), options)).Close()) // A start erases the segments that were replaced.
	return filepath.Join(dir, orders.String()), config, 200
}

// Start-up reads little of a log that was closed cleanly, so these are the kinds of damage that both can see.
func TestStartUpAndRepairAgreeOnWhatIsLost(t *testing.T) {
	for name, build := range map[string]func(*testing.T) (string, engine.Config, int64){"plain": plainLog, "compacted": compactedLog} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			original, config, end := build(t)
			for seed := range uint64(2 * seeds) {
				m := newMishap(t, original, seed)
				m.claim(logdir.LogStartCheckpoint, 0, 0, end/2, end, end+40, end+120)
				m.claim(logdir.RecoveryPointCheckpoint, end, end, end, end+80)
				m.claim(logdir.HighWatermarkCheckpoint, end, end-1, end+80, 0)
				m.loseSegment()
				if m.IntN(4) == 0 {
					m.remove(filepath.Join(m.partition, logdir.EpochCheckpoint))
				}

				alarmed, startUpEnd := startUp(t, m.partition, config)
				report, marked, repairedEnd := m.repair(t, config)
				if alarmed != marked {
					t.Errorf("%q: start-up is alarmed: %v; repair marks the log: %v%s", m.story, alarmed, marked, describe(report.Findings))
				}
				if repairedEnd < end || !marked && (repairedEnd != end || startUpEnd != end) {
					t.Errorf("%q: start-up moved the end from %d to %d, and repair to %d", m.story, end, startUpEnd, repairedEnd)
				}
			}
		})
	}
}

// After a crash both read the last segment whole. Damage there is a loss if a record that was synced
// is gone, or if a committed one is and an intact batch follows it. Anything else is a torn tail.
func TestStartUpAndRepairAgreeAfterACrash(t *testing.T) {
	t.Parallel()
	original, config, end := plainLog(t)
	last := len(logs(original)) - 1
	base, _, _ := segment.ParseName(filepath.Base(logs(original)[last]))
	for seed := range uint64(seeds) {
		m := newMishap(t, original, seed)
		m.remove(filepath.Join(m.partition, "..", logdir.CleanShutdownFile))
		m.remove(segment.Path(m.partition, end, logdir.SnapshotSuffix))
		synced := m.claim(logdir.RecoveryPointCheckpoint, base, base+(end-base)/6*3, end)
		hit, torn := base+3*m.Int64N((end-base)/3), m.IntN(2) == 0
		if torn {
			m.tell("torn at offset ", hit)
			m.claim(logdir.HighWatermarkCheckpoint, min(synced, hit))
			editFile(logs(m.partition)[last], func(data []byte) []byte {
				for b, rest, _ := batch.Next(data); ; b, rest, _ = batch.Next(rest) {
					if b.BaseOffset() == hit {
						return data[:len(data)-len(rest)-1-m.IntN(len(b))]
					}
				}
			})
		} else {
			hit = min(hit, end-6) // A batch follows it.
			m.tell("a flipped bit at offset ", hit)
			editBatch(m.partition, hit, func(b batch.Batch) { b[batch.MagicPosition+1+m.IntN(len(b)-batch.MagicPosition-1)] ^= 1 })
		}

		alarmed, startUpEnd := startUp(t, m.partition, config)
		report, _, repairedEnd := m.repair(t, config)
		// A repair keeps the offsets of lost records from being used again, and cuts a torn tail as start-up does.
		if keptOffsets := repairedEnd > hit; alarmed != keptOffsets || alarmed != (!torn || hit < synced) {
			t.Errorf("%q: start-up is alarmed: %v; the repaired log ends at %d%s", m.story, alarmed, repairedEnd, describe(report.Findings))
		}
		if !alarmed && startUpEnd != repairedEnd {
			t.Errorf("%q: start-up cuts the log at %d, and repair at %d", m.story, startUpEnd, repairedEnd)
		}
		if lost := lostIn(report); alarmed && (len(lost) != 1 || lost[0].First != hit) {
			t.Errorf("%q: repair reports the loss of %v", m.story, lost)
		}
	}
}

func TestStartUpAndRepairAgreeOnWhichSnapshotIsSound(t *testing.T) {
	partition, _, end := plainLog(t)
	// Its checksum holds, but it has a transaction open at an offset that it cannot know of.
	ahead := producers.EncodeSnapshot([]producers.SnapshotEntry{{ProducerID: 7, LastOffset: end + 5, TxnFirstOffset: 3}})
	check(os.WriteFile(segment.Path(partition, end, logdir.SnapshotSuffix), ahead, 0o600))
	if found := damageIn(must(Verify(t.Context(), partition, quick))); len(found) != 1 {
		t.Errorf("verify finds:%s", describe(found))
	}
	if _, bounds := consume(t, partition); bounds.LastStable != end {
		t.Errorf("start-up believed the snapshot: the bounds are %+v", bounds)
	}
}

// Kafka records a deletion in the history of epochs, and usually not in the checkpoint of starts.
func TestAnIndexLeftBelowTheFirstSegmentIsNoLoss(t *testing.T) {
	original, config, end := plainLog(t)
	for seed := range uint64(4) {
		m := newMishap(t, original, seed)
		m.remove(logs(m.partition)[0])
		base, _, _ := segment.ParseName(filepath.Base(logs(m.partition)[0]))
		check(os.WriteFile(filepath.Join(m.partition, logdir.EpochCheckpoint), fmt.Appendf(nil, "0\n1\n0 %d\n", base), 0o600))
		m.claim(logdir.RecoveryPointCheckpoint, end+int64(seed%2)*80)

		alarmed, _ := startUp(t, m.partition, config)
		if report, marked, _ := m.repair(t, config); alarmed || marked {
			t.Errorf("%q: start-up is alarmed: %v; repair marks the log: %v%s", m.story, alarmed, marked, describe(report.Findings))
		}
	}
}

func TestDeletedRecordsStayDeletedWhenTheLastSegmentIsLost(t *testing.T) {
	original, config, end := plainLog(t)
	for _, synced := range []int64{end, 0} {
		m := newMishap(t, original, 0)
		m.claim(logdir.LogStartCheckpoint, end)
		m.claim(logdir.RecoveryPointCheckpoint, synced)
		segments := logs(m.partition)
		check(os.Truncate(segments[len(segments)-1], 0))

		_, marked, _ := m.repair(t, config)
		if got, bounds := consume(t, m.partition); marked || len(got) > 0 || bounds.Start != end || bounds.End != end {
			t.Errorf("%q: a consumer reads %d records in %+v; repair marks the log: %v", m.story, len(got), bounds, marked)
		}
	}
}

func TestAStartBeyondTheEndCostsNoRecord(t *testing.T) {
	original, _, end := plainLog(t)
	for name, then := range map[string]func(*mishap){
		"a missing index":    func(m *mishap) { m.remove(segment.Path(m.partition, 0, segment.OffsetIndexSuffix)) },
		"no recovery point":  func(m *mishap) { m.claim(logdir.RecoveryPointCheckpoint, 0) },
		"a wrong one":        func(m *mishap) { m.claim(logdir.RecoveryPointCheckpoint, end+80) },
		"a trim of the tail": func(m *mishap) { must(TrimFrom(m.partition, end-3, quick)) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMishap(t, original, 0)
			m.claim(logdir.LogStartCheckpoint, end+40)
			then(m)
			if got, bounds := consume(t, m.partition); int64(len(got)) < end-3 {
				t.Errorf("a consumer reads %d records in %+v", len(got), bounds)
			}
		})
	}
}
