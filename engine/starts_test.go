package engine

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

const startsFile = "/a/" + logdir.LogStartCheckpoint

// writeStarts writes the checkpoint in place, and moves its time by so much.
func (f *fixture) writeStarts(text string, later time.Duration) {
	f.t.Helper()
	info, err := f.disk.Stat(startsFile)
	f.ok(err)
	f.ok(vfs.WriteFile(f.disk, startsFile, []byte(text)))
	f.ok(f.disk.SetModTime(startsFile, info.ModTime.Add(later)))
}

// damageStarts changes the checkpoint as a disk does, which leaves its time.
func (f *fixture) damageStarts(text string) { f.writeStarts(text, 0) }

func TestADamagedCheckpointOfStartsMovesNoStart(t *testing.T) {
	for name, text := range map[string]string{
		"beyond the end":    "0\n1\nt 0 90\n",
		"a higher digit":    "0\n1\nt 0 8\n",
		"a lower digit":     "0\n1\nt 0 1\n",
		"another partition": "0\n1\nt 1 3\n",
		"garbled":           "0\n1\nt\x00\x00",
		"empty":             "",
	} {
		for _, start := range []int64{0, 3} {
			for _, stop := range []func(*fixture, ...func()){(*fixture).kill, (*fixture).restart} {
				t.Run(name, func(t *testing.T) {
					f := newFixture(t, smallSegments())
					f.fill(10)
					f.restart(func() { f.ok(vfs.ReplaceFile(f.disk, startsFile, logdir.Offsets{}.Encode())) })
					f.ok(errors.Join(f.AdvanceStart(start), f.engine.Checkpoint()))
					for range 2 {
						stop(f, func() { f.damageStarts(text) })
						f.ok(f.engine.Checkpoint())
						equal(t, "bounds", f.Bounds(), Bounds{start, 10, 10, 10})
					}
					offsets, err := logdir.DecodeOffsets(f.bytesOf(startsFile))
					f.ok(err)
					equal(t, "the start that Kafka would read", offsets[f.Partition()], start)
				})
			}
		}
	}
}

// Kafka replaces a checkpoint as vfs.ReplaceFile does.
func TestAStartThatAnotherProgramMovedIsBelieved(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(10)
	f.ok(f.AdvanceStart(3))
	f.restart(func() { f.ok(vfs.ReplaceFile(f.disk, startsFile, []byte("0\n1\nt 0 5\n"))) })
	equal(t, "start", f.Bounds().Start, 5)
	f.kill(func() { f.edit(startsFile, flip(-2)) })
	equal(t, "start after damage", f.Bounds().Start, 5)
}

func TestALogBelowAnUnverifiedStartIsKept(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(10)
	first, second := string(f.bytesOf(logFile(0, ".log"))), string(f.bytesOf(logFile(6, ".log")))
	f.kill(func() { f.ok(vfs.ReplaceFile(f.disk, startsFile, []byte("0\n1\nt 0 90\n"))) })
	equal(t, "bounds", f.Bounds(), Bounds{90, 90, 90, 90})
	equal(t, "the first segment", string(f.bytesOf(logFile(0, ".log.0.cut"))), first)
	equal(t, "the second segment", string(f.bytesOf(logFile(6, ".log.0.cut"))), second)
	f.logged("ends below its checkpointed start")
}

func TestALogBelowAVerifiedStartIsErased(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(10)
	f.ok(errors.Join(f.AdvanceStart(8), f.engine.Checkpoint()))
	f.kill(func() { f.edit(logFile(0, ".log"), cutOff(5*len(plain("k000=value")))) })
	equal(t, "bounds", f.Bounds(), Bounds{8, 8, 8, 8})
	equal(t, "files of cut bytes", len(f.names("/a/t-0", "*.cut")), 0)
}

func TestAFullDiskKeepsTheOnlyGoodStarts(t *testing.T) {
	for _, text := range []string{"0\n1\nt\x00\x00", ""} {
		f := newFixture(t, smallSegments())
		f.fill(10)
		f.ok(errors.Join(f.AdvanceStart(3), f.engine.Checkpoint()))
		f.restart(func() {
			f.damageStarts(text)
			f.disk.SetCapacity(1)
		})
		equal(t, "start on the full disk", f.Bounds().Start, 3)
		f.fails(f.engine.Checkpoint(), ErrDiskFull)
		f.kill(func() { f.disk.SetCapacity(1 << 30) })
		equal(t, "start afterwards", f.Bounds().Start, 3)
	}
}

// A backup of Kafka's or an earlier release's directory, which has no copy, is unpacked over the directory.
func TestAStaleCopyDoesNotOverruleARestoredBackup(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(10)
	backup := map[string][]byte{}
	f.restart(func() {
		for _, dir := range []string{"/a", "/a/t-0"} {
			entries, err := f.disk.ReadDir(dir)
			f.ok(err)
			for _, e := range entries {
				if dir == "/a/t-0" || strings.HasSuffix(e.Name, "-checkpoint") {
					backup[dir+"/"+e.Name] = f.bytesOf(dir + "/" + e.Name)
				}
			}
		}
	})
	f.fill(10)
	f.ok(errors.Join(f.AdvanceStart(8), f.engine.Checkpoint()))
	f.restart(func() {
		f.ok(errors.Join(f.disk.RemoveAll("/a/t-0"), f.disk.Mkdir("/a/t-0")))
		for path, data := range backup {
			f.ok(vfs.WriteFile(f.disk, path, data))
			f.ok(f.disk.SetModTime(path, time.Now())) // Unlike a real disk, memfs keeps the time of a file that is emptied.
		}
	})
	equal(t, "bounds", f.Bounds(), Bounds{0, 10, 10, 10})
}

func TestAnUnreadableCopyOfTheStartsIsIgnored(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(10)
	f.restart(func() {
		f.disk.SetHook(func(op memfs.Op, path string) error {
			if op == memfs.OpRead && path == startsFile+".tmp" {
				return syscall.EIO
			}
			return nil
		})
	})
	equal(t, "bounds", f.Bounds(), Bounds{0, 10, 10, 10})
}

func TestACheckpointOfStartsThatWasWrittenInPlace(t *testing.T) {
	for name, test := range map[string]struct {
		text  string
		later time.Duration
		want  int64
	}{
		"an older file is a backup":           {"0\n1\nt 0 5\n", -time.Hour, 5},
		"a newer one may lower a start":       {"0\n2\nt 0 1\nu 0 4\n", time.Hour, 1},
		"or list none":                        {"0\n0\n", time.Hour, 0},
		"a lower digit alone is damage":       {"0\n1\nt 0 1\n", time.Hour, 3},
		"and so is another partition's name":  {"0\n1\nu 0 3\n", time.Hour, 3},
		"a newer one deletes no record":       {"0\n2\nt 0 8\nu 0 4\n", time.Hour, 3},
		"a garbled one is damaged at any age": {"0\n1\nt\x00", -time.Hour, 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, smallSegments())
			f.fill(10)
			f.ok(f.AdvanceStart(3))
			f.restart(func() { f.writeStarts(test.text, test.later) })
			equal(t, "start", f.Bounds().Start, test.want)
			f.kill()
			equal(t, "start after a crash", f.Bounds().Start, test.want)
		})
	}
}

func TestABackupOverANewDirectoryKeepsItsStarts(t *testing.T) {
	f := newFixture(t, smallSegments())
	f.fill(10)
	f.restart(func() { f.ok(vfs.WriteFile(f.disk, startsFile, []byte("0\n1\nt 0 5\n"))) })
	equal(t, "start", f.Bounds().Start, 5)
}

func TestNothingIsErasedOnTheWordOfTheCopyAlone(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.fill(10)
	f.ok(errors.Join(f.AdvanceStart(8), f.engine.Checkpoint()))
	f.kill(func() {
		f.damageStarts("\x00")
		f.edit(logFile(0, ".log"), cutOff(5*len(plain("k000=value"))))
	})
	equal(t, "bounds", f.Bounds(), Bounds{8, 8, 8, 8})
	equal(t, "files of cut bytes", len(f.names("/a/t-0", "*.cut")), 1)
}
