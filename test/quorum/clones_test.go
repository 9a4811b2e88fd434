package quorum

import (
	"log/slog"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// clone returns a node at another address, with a copy of a stopped voter's disk.
func (v *voter) clone() *voter {
	v.t.Helper()
	twin := &voter{t: v.t, addr: harness.FreeAddr(v.t), settings: maps.Clone(v.settings)}
	twin.settings["listeners"], twin.settings["log.dirs"] = "CONTROLLER://"+twin.addr, v.t.TempDir()
	harness.Check(v.t, os.CopyFS(twin.settings["log.dirs"], os.DirFS(v.settings["log.dirs"])))
	v.t.Cleanup(twin.stop)
	return twin
}

func TestANodeDoesNotVoteWithAnotherNodesCopy(t *testing.T) {
	t.Parallel()
	voters := form(newVoters(t, 3, nil)...)
	voters[2].stop()
	twin := voters[2].clone()
	for range 2 {
		taken, err := seat.Take(t.Context(), quorum.Options{
			Settings: twin.load(harness.Settings{"node.id": "4"}).Quorum(), Address: twin.addr,
			Logger: slog.New(slog.DiscardHandler), OnFailure: func(err error) { t.Error(err) },
		})
		if err == nil {
			harness.Check(t, taken.Close())
		}
		if err == nil || !strings.Contains(err.Error(), "is node 3's") {
			t.Fatalf("node 4 on node 3's disk: %v", err)
		}
	}
}

func TestTheCloneOfARunningVoterGetsNoVote(t *testing.T) {
	t.Parallel()
	voters := form(newVoters(t, 3, nil)...)
	original := voters[2]
	original.stop()
	twin := original.clone()
	form(original)
	time.Sleep(2 * quorum.ReportInterval) // until the others have heard that it runs
	twin.start()
	for range 60 {
		time.Sleep(50 * time.Millisecond)
		if own := twin.seat.Status().Own; own.State.Votes() {
			t.Fatalf("the clone votes: %v", own)
		}
	}
	twin.awaitStatus("another process is voter 3")
	voters[0].stop()
	original.create("/with-its-vote")
}
