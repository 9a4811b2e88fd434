package replica

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

func TestOnlyALaterLeaderEpochChangesARole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		stop := func(epoch int32, remove bool) error {
			stops := []Stop{{Partition: t0, LeaderEpoch: epoch, Delete: remove}}
			must(t, a.StopReplicas(stops))
			return stops[0].Err
		}
		tell(role(5, 1), a)
		wantError(t, a.take(role(4, 2)), kerr.StaleControllerEpoch)
		wantError(t, a.take(role(5, 2)), kerr.StaleControllerEpoch)
		wantError(t, stop(4, true), kerr.FencedLeaderEpoch)
		elsewhere := role(6, 2)
		elsewhere.Replicas = []int32{2, 3}
		wantError(t, a.take(elsewhere), kerr.UnknownTopicOrPartition)
		wantEqual(t, "leaderships", a.leads, map[kafka.Partition]int32{t0: 5})
		must(t, a.outcome(a.write("x")))

		must(t, stop(5, false))
		wantEqual(t, "leaderships", a.leads, nil)
		wantError(t, a.outcome(a.write("y")), kerr.NotLeaderForPartition)
		tell(role(5, 1), a) // a stopped replica may resume in the same epoch
		a.wantValues("x")

		must(t, stop(-2, true))
		tell(role(0, 1), a)
		a.wantValues()
	})
}

func TestTheLogOfAnEarlierTopicOfTheSameNameIsNeverServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		tell(role(3, 1), a)
		a.write("old")
		wantError(t, a.partition().Read(&Read{TopicID: kafka.TopicID{2}, FetchPosition: anyEpoch, Follower: -1}, &Fetched{}), kerr.InconsistentTopicID)
		for _, inSync := range [][]int32{{1}, {2, 1}} {
			remade := role(0, inSync...)
			remade.TopicID = kafka.TopicID{2}
			wantError(t, a.take(remade), kerr.InconsistentTopicID)
			wantError(t, a.partition().Read(&Read{FetchPosition: anyEpoch, Follower: -1}, &Fetched{}), kerr.NotLeaderForPartition)
			wantEqual(t, "fetchers", a.openLinks.Load(), 0)
			a.restart()
		}
		a.wantValues("old")
	})
}

func TestAReplicaIsNotInSyncWithoutItsLog(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Role)
		want   error
	}{
		"as leader":                                    {func(*Role) {}, kerr.KafkaStorageError},
		"as leader of other members":                   {func(r *Role) { r.ISR = []int32{1, 2} }, kerr.KafkaStorageError},
		"as a member that follows":                     {func(r *Role) { r.Leader, r.ISR = 2, []int32{1, 2} }, kerr.KafkaStorageError},
		"unless it is no member":                       {func(r *Role) { r.Leader, r.ISR = 2, []int32{2} }, nil},
		"unless its topic is younger than the process": {func(r *Role) { r.Topic = "young" }, nil},
		"unless its partition is":                      {func(r *Role) { r.Partition = 2 }, nil},
		"unless its partition had never had a leader":  {func(r *Role) { r.Partition = 1 }, nil},
		"unless its topic was made anew":               {func(r *Role) { r.TopicID[15]++ }, nil},
		"before it is elected":                         {func(r *Role) { r.Leader = -1 }, kerr.KafkaStorageError},
		"unless elected uncleanly":                     {func(r *Role) { r.LeaderRecoveryState = 1 }, nil},
		"even if there are no others":                  {func(r *Role) { r.Replicas = []int32{1} }, kerr.KafkaStorageError},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				last := role(7, 1)
				last.IsNew = false
				test.change(&last)
				a := newNode(t, 1)
				a.restartOnNewDisks()
				wantError(t, a.take(last), test.want)
			})
		})
	}
}

// A Java controller sends nothing more to a replica that has reported a storage error.
func TestAReplicaThatRefusedToLeadAsksToFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		a.restartOnNewDisks()
		leading := role(1, 1, 2)
		leading.IsNew = false
		wantError(t, a.take(leading), kerr.KafkaStorageError)
		for range 2 {
			a.hearState(kmsg.UpdateMetadataRequestTopicPartition{Leader: 2, LeaderEpoch: 2, ISR: []int32{2}, Replicas: leading.Replicas})
			wantEqual(t, "requests to be asked again", a.storageReports, 1)
		}
	})
}

func TestAMemberThatComesBackEmptyIsDroppedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, emptied := newNode(t, 1), newNode(t, 2), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("committed")
		b.pull(a, 2)
		tell(role(1, 1, 2), a, emptied)
		emptied.pull(a, 1)
		a.wantProposal(1)
	})
}

func TestALeaderThatMissedItsReassignmentStandsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		tell(role(3, 1), a)
		elsewhere := kmsg.UpdateMetadataRequestTopicPartition{Leader: 2, LeaderEpoch: 2, Replicas: []int32{2}}
		a.hearState(elsewhere) // from before its role
		must(t, a.outcome(a.write("x")))
		elsewhere.LeaderEpoch = 4
		a.hearState(elsewhere)
		wantError(t, a.outcome(a.write("y")), kerr.NotLeaderForPartition)
		wantEqual(t, "leaderships", a.leads, nil)
		a.wantValues("x")
	})
}

func TestForgettingADeletedTopicSparesItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		a.opts.Metadata.Update(&kmsg.UpdateMetadataRequest{Version: 8, TopicStates: []kmsg.UpdateMetadataRequestTopicState{
			{Topic: t0.Topic, TopicID: kafka.TopicID{9, 9}, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{Leader: 2}}},
		}})
		tell(role(0, 1), a) // after the store was asked
		a.RetireTopic(a.opts.Metadata.Topic(t0.Topic))
		must(t, a.outcome(a.write("x")))
	})
}

func (n *node) hearState(state kmsg.UpdateMetadataRequestTopicPartition) {
	n.t.Helper()
	n.hear(&kmsg.UpdateMetadataRequest{Version: 8, ControllerEpoch: 1, TopicStates: []kmsg.UpdateMetadataRequestTopicState{
		{Topic: t0.Topic, TopicID: topicID, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{state}},
	}})
}

// A Java controller that did not see the restart still counts the replica as in sync.
func TestADamagedLogIsKeptWhileItCouldBeElected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("first", "second")
		b.pull(a, 2)
		segment := filepath.Join(b.stored().Dir(), t0.String(), strings.Repeat("0", 20))
		b.stop()
		data, err := os.ReadFile(segment + ".log")
		must(t, err)
		must(t, os.WriteFile(segment+".log", bytes.Replace(data, []byte("first"), []byte("FIRST"), 1), 0o600))
		must(t, os.Remove(segment+".index")) // so that the start reads the segment
		b.start()
		wantError(t, b.take(role(0, 1, 2)), kerr.KafkaStorageError)
		wantEqual(t, "damaged logs", b.opts.Engine.Damaged(), []kafka.Partition{t0})

		b.hearState(kmsg.UpdateMetadataRequestTopicPartition{Leader: 1, ISR: []int32{1}})
		wantEqual(t, "requests to be asked again", b.storageReports, 1)
		tell(role(1, 1), a, b)
		b.pull(a, 1)
		b.wantValues("first", "second")
	})
}

func (n *node) otherDir() string {
	return n.dirs[1-slices.Index(n.dirs, n.stored().Dir())]
}

// holdMoves keeps moves from starting until the returned function is called.
func (n *node) holdMoves() (release func()) {
	for range cap(n.mover.slots) {
		n.mover.slots <- struct{}{}
	}
	return func() {
		for range cap(n.mover.slots) {
			<-n.mover.slots
		}
		synctest.Wait()
	}
}

func TestAMovedLeaderKeepsItsEpochAndItsParkedWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		big := strings.Repeat("x", moveStepBytes*2/3)
		writes := a.write(big, big, big)
		tell(role(1, 1, 2), a, b)
		target := a.otherDir()
		must(t, a.MoveLog(t0, target))
		synctest.Wait()
		wantEqual(t, "directory", a.stored().Dir(), target)
		epoch, _ := a.stored().Replica().LatestEpoch()
		wantEqual(t, "epoch", epoch, 1)
		wantEqual(t, "complete", Complete(writes), false)
		b.pull(a, 4)
		must(t, a.outcome(writes))
	})
}

func TestAMovePausesWhileARoleIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		tell(role(0, 1), a)
		release, target := a.holdMoves(), a.otherDir()
		must(t, a.MoveLog(t0, target))
		var moving []bool
		topics := a.opts.Topics
		a.opts.Topics = func(topic string) *settings.Topic { // which a new leader asks for once it has its log
			moving = append(moving, a.mover.moves[a.partition()] != nil)
			return topics(topic)
		}
		tell(role(1, 1), a)
		wantEqual(t, "moving", moving, []bool{false})
		release()
		wantEqual(t, "directory", a.stored().Dir(), target)
	})
}

func TestAMoveCanBeCalledOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		wantError(t, a.MoveLog(t0, a.dirs[1]), kerr.ReplicaNotAvailable)
		tell(role(0, 1), a)
		wantEqual(t, "the directory asked for beforehand", a.stored().Dir(), a.dirs[1])
		wantError(t, a.MoveLog(t0, t.TempDir()), kerr.LogDirNotFound)

		release := a.holdMoves()
		must(t, a.MoveLog(t0, a.dirs[0]))
		must(t, a.MoveLog(t0, a.dirs[1]))
		release()
		if a.opts.Engine.Future(t0) != nil || a.stored().Dir() != a.dirs[1] {
			t.Error("the move went on")
		}
	})
}

func TestAMoveResumesAfterARestartAndFollowsATruncation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("shared")
		b.pull(a, 1)
		a.write("dropped", "dropped")
		target := a.otherDir()
		a.holdMoves()
		must(t, a.MoveLog(t0, target))
		must(t, a.partition().catchUp(t.Context(), a.opts.Engine.Future(t0), new([]byte)))

		a.restart()
		release := a.holdMoves()
		tell(role(1, 2, 1), a, b)
		b.write("new", "new", "new")
		a.pull(b, 2)
		release()
		wantEqual(t, "directory", a.stored().Dir(), target)
		b.write("after the move")
		a.pull(b, 1)
		a.wantValues("shared", "new", "new", "new", "after the move")
	})
}
