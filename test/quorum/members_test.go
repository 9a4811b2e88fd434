package quorum

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// wantNoLeader watches for longer than it takes to found a quorum.
func wantNoLeader(t *testing.T, voters ...*voter) {
	t.Helper()
	for range 30 {
		time.Sleep(50 * time.Millisecond)
		for _, v := range voters {
			if status := v.seat.Status(); status.Leader != quorum.NoLeader {
				t.Fatalf("there is a leader: %v", status)
			}
		}
	}
}

func TestEachVoterInTurnReturnsWithAnEmptyDisk(t *testing.T) {
	t.Parallel()
	voters := form(newVoters(t, 3, nil)...)
	var paths []string
	for i, v := range voters {
		paths = append(paths, fmt.Sprint("/before-", i))
		v.create(paths[i])
		v.wipe()
		form(v)
		v.wantNodes(paths...)
	}
}

func TestAQuorumKeepsItsMetadataThroughAStopOfAllVoters(t *testing.T) {
	t.Parallel()
	voters := form(newVoters(t, 3, nil)...)
	voters[0].create("/kept")
	for _, v := range voters {
		v.stop()
	}
	voters[1].start()
	voters[2].start()
	voters[2].wantNodes("/kept")
}

func TestTwoEmptiedVotersOfThreeFoundNothing(t *testing.T) {
	t.Parallel()
	voters := form(newVoters(t, 3, nil)...)
	emptied, survivor := voters[:2], voters[2]
	survivor.stop()
	for _, v := range emptied {
		v.wipe()
	}
	for _, v := range emptied {
		v.start()
	}
	emptied[0].awaitStatus("a new quorum needs all of its voters")
	wantNoLeader(t, emptied...)

	survivor.start()
	emptied[0].awaitStatus("see `millrace quorum recover`")
	wantNoLeader(t, voters...)
}

func TestNothingIsFoundedOnDoubtfulSettings(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func([]*voter){
		"does not list and reach the same voters": func(voters []*voter) {
			voters[2].settings["controller.quorum.voters"] += ",4@" + harness.FreeAddr(t)
		},
		"is node 7": func(voters []*voter) { voters[2].settings["node.id"] = "7" },
		"no voter has their metadata": func(voters []*voter) {
			voters[1].settings["process.roles"] += ",broker"
			voters[1].settings["listeners"] += ",PLAINTEXT://127.0.0.1:0"
			harness.Check(t, os.Mkdir(filepath.Join(voters[1].settings["log.dirs"], "orders-0"), 0o755))
		},
		"node 3 has partitions": func(voters []*voter) {
			voters[2].settings["process.roles"] += ",broker"
			voters[2].settings["listeners"] += ",PLAINTEXT://127.0.0.1:0"
			harness.Check(t, os.Mkdir(filepath.Join(voters[2].settings["log.dirs"], "orders-0"), 0o755))
			onlyUsers := quorum.DirOf(voters[0].load(nil).Quorum())
			harness.Check(t, os.MkdirAll(onlyUsers.SeedDir(), 0o700))
			harness.Check(t, onlyUsers.RankSeed(quorum.Rank{}))
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			voters := newVoters(t, 3, nil)
			spoil(voters)
			for _, v := range voters {
				v.start()
			}
			voters[0].awaitStatus(want)
			wantNoLeader(t, voters...)
		})
	}
}

// The only listed voter is no longer the only one, and the settings of a lone node are seldom brought up to date.
func TestAnEmptiedFirstVoterJoinsTheQuorumThatGrewFromIt(t *testing.T) {
	t.Parallel()
	voters := newVoters(t, 3, nil)
	first := voters[0]
	first.settings["controller.quorum.voters"] = "1@" + first.addr
	form(first)
	first.create("/kept")
	for i, v := range voters[1:] {
		v.start()
		v.awaitStatus("1 is leader")
		_, err := first.visitor(nil).Call(t.Context(), first.addr, quorum.Call{Verb: quorum.Add, Node: int32(i + 2)})
		harness.Check(t, err)
		first.awaitStatus(fmt.Sprint(i+2, " is follower"))
	}
	first.wipe()
	form(first)
	first.wantNodes("/kept")
}

func TestAVoterMovesToAnotherAddress(t *testing.T) {
	t.Parallel()
	voters := form(newVoters(t, 3, nil)...)
	moved, addr := voters[2], harness.FreeAddr(t)
	moved.stop()
	for key, value := range moved.settings {
		moved.settings[key] = strings.ReplaceAll(value, moved.addr, addr)
	}
	moved.addr = addr
	form(moved)
	voters[0].awaitWhole()
	voters[0].stop()
	moved.create("/with-its-vote")
}

func TestOnlyTheCommandLinksEtcd(t *testing.T) {
	t.Parallel()
	const root = "github.com/millrace-broker/millrace/"
	linked := harness.NewCommand(t, "go", "list", "-deps", root+"server/...", root+"engine/...", root+"controller").Must()
	if !strings.Contains(linked, root+"internal/quorum\n") || strings.Contains(linked, "go.etcd.io/etcd") || strings.Contains(linked, "grpc") {
		t.Errorf("the libraries link:\n%s", linked)
	}
}
