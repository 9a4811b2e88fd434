package group

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/replica/replicatest"
)

const session, retention = 10 * time.Second, 10 * time.Minute

var (
	stateLog = kafka.Partition{Topic: metadata.OffsetsTopic}
	a0, a1   = kafka.Partition{Topic: "a"}, kafka.Partition{Topic: "a", Index: 1}
)

// fixture is a coordinator of the group "g", which reads a0 and a1.
type fixture struct {
	*Coordinator
	t      *testing.T
	broker *replicatest.Broker
	log    *replica.Partition
	epoch  int32
}

func options(b *replicatest.Broker) Options {
	return Options{
		Scheduler: b.Scheduler, Metadata: b.Metadata, Store: b.Store, Logger: b.Logger,
		Rules: classic.Rules{MaxSession: session, MaxMembers: 2},
		Modern: modern.Rules{
			MaxConsumers: 10, Assignors: []string{"uniform"},
			Settings: func(string) config.Group { return config.Group{Consumer: config.Pace{Session: session}} },
		},
		Log:          statelog.Settings{Partitions: 1, LoadBytes: 1, MaxDecompressedBytes: 1 << 20},
		WriteTimeout: time.Second, Retention: retention, RetentionCheckInterval: time.Minute,
		MaxMemberBytes: 1 << 20, MaxStateBytes: 1 << 20, MaxMetadataChars: 2,
	}
}

func run(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := replicatest.Start(t)
		b.Lead(a0, 0)
		b.Lead(a1, 0)
		f := &fixture{Coordinator: Start(options(b)), t: t, broker: b}
		t.Cleanup(f.Close)
		f.reload()
		test(f)
	})
}

// reload begins a leader epoch, after which the coordinator knows only what its log holds.
func (f *fixture) reload() {
	f.epoch++
	f.log = f.broker.Lead(stateLog, f.epoch)
	f.Elected(f.log, f.epoch)
	synctest.Wait()
}

func at(p kafka.Partition, offset int64) Offset {
	return Offset{Partition: p, Offset: coordrecord.Offset{Offset: offset, CommitTimeMs: time.Now().UnixMilli()}}
}

// commit is from a client outside the group.
func (f *fixture) commit(txn *Transaction, offset Offset) error {
	req := Commit{Group: "g", Generation: -1, Offsets: []Offset{offset}, Transaction: txn}
	f.Commit(f.t.Context(), req)
	return req.Offsets[0].Err
}

// join makes a stable group of one member.
func (f *fixture) join() (member classic.Caller, generation int32) {
	f.t.Helper()
	joined := f.Join(f.t.Context(), "g", classic.Join{
		ProtocolType: "test",
		Profile:      classic.Profile{Session: session, Rebalance: session, Protocols: []classic.Protocol{{Name: "range"}}},
	})
	f.want(joined.Err, nil)
	member = classic.Caller{MemberID: joined.MemberID}
	f.want(f.Sync(f.t.Context(), "g", classic.Sync{Caller: member, Generation: joined.Generation}).Err, nil)
	return member, joined.Generation
}

func (f *fixture) want(got, want error) {
	f.t.Helper()
	if !errors.Is(got, want) {
		f.t.Fatalf("got %v, want %v", got, want)
	}
}

func (f *fixture) fetch(requireStable bool) []Offset {
	f.t.Helper()
	offsets, err := f.Fetch("g", []kafka.Partition{a0, a1}, requireStable)
	f.want(err, nil)
	return offsets
}

// wantOffsets checks a0 and a1 in memory, and again after a reload.
func (f *fixture) wantOffsets(want ...int64) {
	f.t.Helper()
	for _, where := range []string{"in memory", "in the log"} {
		offsets := f.fetch(false)
		if got := []int64{offsets[0].Offset.Offset, offsets[1].Offset.Offset}; !slices.Equal(got, want) {
			f.t.Fatalf("the offsets %s are %v, want %v", where, got, want)
		}
		f.reload()
	}
}

func (f *fixture) wantState(want classic.State) {
	f.t.Helper()
	if d, err := f.Describe("g"); err != nil || d.State != want {
		f.t.Fatalf("the group is %q (%v), want %q", d.State, err, want)
	}
}

func TestOnlyAcceptableOffsetsAreStored(t *testing.T) {
	run(t, func(f *fixture) {
		f.want(f.commit(nil, at(a0, 5)), nil)
		f.want(f.commit(nil, at(kafka.Partition{Topic: "b"}, 5)), kerr.UnknownTopicOrPartition)
		wordy := at(a1, 7)
		wordy.Metadata = "abc"
		f.want(f.commit(nil, wordy), kerr.OffsetMetadataTooLarge)
		f.wantOffsets(5, -1)
		wordy.Metadata = "äö"
		f.want(f.commit(nil, wordy), nil)
		f.wantOffsets(5, 7)
	})
}

func TestAMemberOutlastsAReloadButNotItsSession(t *testing.T) {
	run(t, func(f *fixture) {
		member, generation := f.join()
		f.reload()
		time.Sleep(session / 2)
		f.want(f.Heartbeat("g", member, generation), nil)
		time.Sleep(session - time.Second)
		f.wantState(classic.Stable)
		time.Sleep(2 * time.Second)
		f.want(f.Heartbeat("g", member, generation), kerr.UnknownMemberID)
		f.reload()
		f.wantState(classic.Empty)
	})
}

func TestAMarkerDecidesATransactionsOffsets(t *testing.T) {
	for commit, want := range map[bool]int64{true: 9, false: 5} {
		run(t, func(f *fixture) {
			const producer = 7
			f.want(f.commit(nil, at(a0, 5)), nil)
			f.want(f.commit(&Transaction{ProducerID: producer}, at(a0, 9)), nil)
			f.wantOffsets(5, -1)
			f.want(f.fetch(true)[0].Err, kerr.UnstableOffsetCommit)

			marker := batch.NewMarker(producer, 0, batch.Marker{Commit: commit}, time.Now().UnixMilli())
			writes := []replica.Write{{Partition: f.log, Records: marker}}
			new(replica.Appender).Append(writes, replica.AppendOptions{Internal: true, InternalEpoch: f.epoch})
			replica.Await(f.t.Context(), writes, time.Now().Add(time.Second))
			f.want(writes[0].Err, nil)
			f.CompleteTransaction(f.t.Context(), stateLog.Index, producer, commit, writes[0].Result.FirstOffset)
			f.want(f.fetch(true)[0].Err, nil)
			f.wantOffsets(want, -1)
		})
	}
}

func TestOnlyAGroupWithoutMembersIsDeleted(t *testing.T) {
	run(t, func(f *fixture) {
		remove := func() error { return f.DeleteGroups(f.t.Context(), []string{"g"})[0] }
		f.want(remove(), kerr.GroupIDNotFound)
		f.want(f.commit(nil, at(a0, 5)), nil)
		member, _ := f.join()
		f.want(remove(), kerr.NonEmptyGroup)
		f.want(f.Leave(t.Context(), "g", []Leaver{{Caller: member}}), nil)
		f.want(remove(), nil)
		f.wantOffsets(-1, -1)
		f.wantState(classic.Dead)
	})
}

func TestOffsetsGoWithTheirPartitionOrWithTime(t *testing.T) {
	run(t, func(f *fixture) {
		f.want(f.commit(nil, at(a0, 5)), nil)
		f.want(f.commit(nil, at(a1, 7)), nil)
		f.Deleted([]metadata.Removed{{Topic: a1.Topic, Indexes: []int32{a1.Index}}})
		time.Sleep(retention - time.Second)
		f.wantOffsets(5, -1)
		time.Sleep(2 * time.Minute)
		f.wantOffsets(-1, -1)
	})
}

func TestResigningRefusesRequestsAndFreesMemory(t *testing.T) {
	run(t, func(f *fixture) {
		member, generation := f.join()
		f.Resigned(stateLog.Index)
		f.want(f.Heartbeat("g", member, generation), kerr.NotCoordinator)
		f.want(f.commit(nil, at(a0, 5)), kerr.NotCoordinator)
		synctest.Wait()
		if members, state := f.memberBytes.Load(), f.stateBytes.Load(); members != 0 || state != 0 {
			f.t.Errorf("members still take %d bytes, and the rest %d", members, state)
		}
	})
}

// LeaderAndIsr can come before UpdateMetadata, and the topic may be older than the setting for its partitions.
func TestNoOffsetsAreServedUntilTheirTopicsPartitionsAreKnown(t *testing.T) {
	run(t, func(f *fixture) {
		opts := options(f.broker)
		opts.Metadata = metadata.NewCache()
		uninformed := Start(opts)
		defer uninformed.Close()
		uninformed.Elected(f.log, f.epoch)
		synctest.Wait()
		_, err := uninformed.List()
		f.want(err, nil)
		_, err = uninformed.Fetch("g", []kafka.Partition{a0}, true)
		f.want(err, kerr.NotCoordinator)
	})
}
