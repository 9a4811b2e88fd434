package engine

import (
	"errors"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const startsFile = "/a/" + logdir.LogStartCheckpoint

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
					f.ok(errors.Join(f.AdvanceStart(start), f.engine.Checkpoint()))
					for range 2 {
						stop(f, func() { f.ok(vfs.WriteFile(f.disk, startsFile, []byte(text))) })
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
