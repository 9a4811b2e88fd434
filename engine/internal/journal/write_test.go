package journal

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// recorder is a journal whose entries are numbered, and what it has said of them.
type recorder struct {
	*Journal[int]
	disk *memfs.FS

	mu       sync.Mutex
	reported []int64 // Written or not, in the order of the reports.
	written  []int64
	synced   int // How many of written a checkpoint has covered.
}

func newRecorder(t *testing.T, fileBytes int64) *recorder {
	t.Helper()
	r := &recorder{disk: diskWith(t, "")}
	r.Journal = New(Options[int]{
		FS: r.disk, Dir: dataDir, FileBytes: fileBytes, CanGrow: func(int64) bool { return true },
		Written:   func(entries []Receipt[int], _ time.Duration) { r.report(entries, true) },
		Unwritten: func(entries []Receipt[int]) { r.report(entries, false) },
		Sync:      r.sync,
		Failed:    func(err error) { t.Error(err) },
	})
	t.Cleanup(func() { _ = r.Close() }) // The test may have closed it.
	return r
}

func (r *recorder) report(entries []Receipt[int], written bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		r.reported = append(r.reported, e.End)
		if written {
			r.written = append(r.written, e.End)
		}
	}
}

func (r *recorder) sync([]int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.synced = len(r.written)
	return nil
}

func (r *recorder) add(number int64, size int) {
	e := entryAt(number, "")
	r.Add(0, &e, [][]byte{make([]byte, size)}, size, number)
	r.Start()
}

// cutPower fails unless the journal then has every entry that only it was to have, and no damage.
func (r *recorder) cutPower(rng *rand.Rand) error {
	r.mu.Lock()
	owed, disk := slices.Clone(r.written[r.synced:]), r.disk.PowerCut(rng)
	r.mu.Unlock()
	damage, err := Scan(disk, dataDir, func(e Stored) error {
		owed = slices.DeleteFunc(owed, func(number int64) bool { return number == e.Position })
		return nil
	})
	if err == nil && len(owed)+len(damage) > 0 {
		return fmt.Errorf("entries %v are lost, and the damage is %v", owed, damage)
	}
	return err
}

func TestOnASlowDiskAnEntryWaitsLittleMoreThanItsOwnWrite(t *testing.T) {
	for latency, want := range map[time.Duration]time.Duration{
		4 * time.Millisecond: 5 * time.Millisecond,
		slowWrite / 2:        slowWrite, // A fast one is not worth more writes.
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRecorder(t, 1<<30)
			r.disk.SetHook(func(op memfs.Op, _ string) error {
				if op == memfs.OpSync {
					time.Sleep(latency)
				}
				return nil
			})
			for number := range int64(40) { // It learns the latency, and grows.
				r.add(number, 1)
				r.Wait()
			}
			began := time.Now()
			r.add(40, 1)
			time.Sleep(latency / 8)
			r.add(41, 1)
			r.Wait()
			if got := time.Since(began); got != want {
				t.Errorf("two writes of %v took %v, want %v", latency, got, want)
			}
		})
	}
}

func TestWritesThatOverlapAndFailLoseNothingAtAPowerCut(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			r, rng := newRecorder(t, 256<<10), rand.New(rand.NewPCG(seed, 0))
			var diskMu sync.Mutex
			diskRNG, underWay, most := rand.New(rand.NewPCG(seed, 1)), 0, 0
			r.disk.SetHook(func(op memfs.Op, path string) error {
				if op != memfs.OpWrite || !strings.Contains(path, "millrace-journal") {
					return nil
				}
				diskMu.Lock()
				delay, full := time.Millisecond+time.Duration(diskRNG.IntN(3000))*time.Microsecond, diskRNG.IntN(40) == 0
				underWay++
				most = max(most, underWay)
				diskMu.Unlock()
				time.Sleep(delay) // So they land in any order.
				diskMu.Lock()
				defer diskMu.Unlock()
				if underWay--; full {
					return syscall.ENOSPC
				}
				return nil
			})
			const entries = 200
			for number := range int64(entries) {
				r.add(number, 1+rng.IntN(2*vfs.BlockSize))
				time.Sleep(time.Duration(rng.IntN(600)) * time.Microsecond)
				synctest.Wait()
				noError(t, r.cutPower(rng))
			}
			noError(t, r.Close())
			if len(r.reported) != entries || !slices.IsSorted(r.reported) || most < maxWrites {
				t.Errorf("reported %v, with at most %d writes at once", r.reported, most)
			}
		})
	}
}

func TestAFileThatIsCutAnywhereIsDamaged(t *testing.T) {
	r := newRecorder(t, 1<<30)
	for number := range int64(12) {
		r.add(number, vfs.BlockSize)
		r.Wait()
	}
	whole, err := vfs.ReadFile(r.disk, filepath.Join(dataDir, logdir.JournalFiles[0]))
	noError(t, err)
	for size := frameHeaderSize; size < int(r.active.confirmed); size += vfs.BlockSize / 2 {
		for _, size := range []int{size, wholeBlocks(size)} {
			if _, damage := scanned(t, whole[:size]); len(damage) == 0 {
				t.Errorf("a cut at %d of %d bytes goes unnoticed", size, len(whole))
			}
		}
	}
}

func TestTheLastFrameOfAFullFileIsConfirmed(t *testing.T) {
	r := newRecorder(t, 1<<30)
	r.opts.Sync = func([]int) error { return syscall.EMFILE } // So the file stays as it is while its logs are synced.
	r.add(0, 1)
	r.Wait()
	r.Checkpoint()
	r.add(1, 1)
	r.Wait()
	r.add(2, 1)
	r.Wait()
	noError(t, r.Close())
	full, err := vfs.ReadFile(r.disk, filepath.Join(dataDir, logdir.JournalFiles[0]))
	noError(t, err)
	last := r.idle.confirmed - vfs.BlockSize
	if _, damage := scanned(t, withBitFlipped(full, 8*int(last+frameHeaderSize))); len(damage) != 1 {
		t.Errorf("got damage %v", damage)
	}
}

func TestSpendingAFileChangesOnlyItsMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, path := newRecorder(t, 1<<30), filepath.Join(dataDir, logdir.JournalFiles[0])
		r.add(0, vfs.BlockSize)
		r.Wait()
		before, err := vfs.ReadFile(r.disk, path)
		r.Checkpoint()
		synctest.Wait()
		after, errAfter := vfs.ReadFile(r.disk, path)
		noError(t, err, errAfter)
		if want := spentMark + string(before[len(spentMark):vfs.BlockSize]); string(after[:vfs.BlockSize]) != want {
			t.Error("a torn write of the first block could pass for damage")
		}
	})
}
