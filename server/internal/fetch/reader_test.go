package fetch

import (
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/replica/replicatest"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// fixture is a broker that leads partitions 0 and 1 of topic t.
type fixture struct {
	*replicatest.Broker
	t          *testing.T
	service    *Service
	partitions []*replica.Partition
}

func newFixture(t *testing.T, overrides ...string) *fixture {
	t.Helper()
	b := replicatest.Start(t, overrides...)
	return &fixture{
		Broker: b, t: t, service: &Service{Settings: settings.FetchOf(b.Config), Replicas: b.Replicas, Metadata: b.Metadata},
		partitions: []*replica.Partition{b.Lead(kafka.Partition{Topic: "t"}, 0), b.Lead(kafka.Partition{Topic: "t", Index: 1}, 0)},
	}
}

func (f *fixture) newReader() *Reader {
	r := f.service.NewReader()
	f.t.Cleanup(r.Close)
	return r
}

// request is a consumer's, for partitions from their start.
func request(sessionID, epoch int32, indexes ...int32) *wire.FetchRequest {
	req := &wire.FetchRequest{Version: 12, ReplicaID: -1, MinBytes: 1, MaxBytes: 1 << 20, SessionID: sessionID, SessionEpoch: epoch}
	for _, index := range indexes {
		req.Partitions = append(req.Partitions, wire.FetchPartition{
			FetchKey:      wire.FetchKey{Topic: "t", Index: index},
			FetchPosition: wire.FetchPosition{LeaderEpoch: -1, LastFetchedEpoch: -1, MaxBytes: 1 << 20},
		})
	}
	return req
}

// fetch returns the session's id, and for each partition in the answer whether it has records.
func (f *fixture) fetch(r *Reader, req *wire.FetchRequest) (int32, map[int32]bool) {
	f.t.Helper()
	id, cursors, err := r.Fetch(f.t.Context(), req, Terms{})
	want(f.t, "error", err, nil)
	defer r.Finish()
	answered := map[int32]bool{}
	for _, c := range cursors {
		want(f.t, "the partition's error", c.Err, nil)
		answered[c.Index] = c.Range.Len() > 0
	}
	return id, answered
}

func TestALongPollEndsWithItsWaitOrTheFirstRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		r, req := f.newReader(), request(0, noSessionEpoch, 0, 1)
		req.MaxWaitMs = 500
		_, answered := f.fetch(r, req)
		want(t, "answer", answered, map[int32]bool{0: false, 1: false})
		want(t, "wait", r.Waited(), 500*time.Millisecond)

		var producer sync.WaitGroup
		defer producer.Wait()
		producer.Go(func() {
			time.Sleep(100 * time.Millisecond)
			f.Append(f.partitions[1], "x")
		})
		_, answered = f.fetch(r, req)
		want(t, "answer", answered, map[int32]bool{0: false, 1: true})
		want(t, "cut short", r.Waited() < 500*time.Millisecond, true)
	})
}

func TestASessionNamesOnlyThePartitionsThatChanged(t *testing.T) {
	f := newFixture(t)
	r := f.newReader()
	id, answered := f.fetch(r, request(0, newSessionEpoch, 0, 1))
	want(t, "first answer", answered, map[int32]bool{0: false, 1: false})
	_, answered = f.fetch(r, request(id, 1))
	want(t, "idle answer", answered, map[int32]bool{})
	f.Append(f.partitions[1], "x")
	_, answered = f.fetch(r, request(id, 2))
	want(t, "answer after an append", answered, map[int32]bool{1: true})

	_, _, err := r.Fetch(t.Context(), request(id, 2), Terms{})
	want[error](t, "a repeated epoch", err, kerr.InvalidFetchSessionEpoch)
	_, _, err = f.newReader().Fetch(t.Context(), request(id, 3), Terms{})
	want[error](t, "another connection", err, kerr.FetchSessionIDNotFound)
}

func TestASessionRepeatsTheBoundsUnderAnotherLeaderEpoch(t *testing.T) {
	f := newFixture(t)
	r := f.newReader()
	id, _ := f.fetch(r, request(0, newSessionEpoch, 0, 1))
	req := request(id, 1, 0, 1)
	req.Partitions[1].LeaderEpoch = 0
	_, answered := f.fetch(r, req)
	want(t, "answer", answered, map[int32]bool{1: false})
}

func TestAClosedSessionMakesRoomForAnother(t *testing.T) {
	for _, limit := range []string{"max.incremental.fetch.session.cache.slots=1", "millrace.max.fetch.session.partitions=3"} {
		t.Run(limit, func(t *testing.T) {
			f := newFixture(t, limit)
			opens := func(r *Reader) bool {
				id, answered := f.fetch(r, request(0, newSessionEpoch, 0, 1))
				want(t, "partitions answered", len(answered), 2)
				return id != 0
			}
			first, second := f.newReader(), f.newReader()
			want(t, "the first has a session", opens(first), true)
			want(t, "the second has one", opens(second), false)
			first.Close()
			want(t, "the second has one afterwards", opens(second), true)
		})
	}
}

func TestAnOldClientGetsTheFormatOfItsVersion(t *testing.T) {
	f := newFixture(t)
	f.Append(f.partitions[0], "x")
	r := f.newReader()
	for version, magic := range []int8{0, 0, 1, 1} {
		req := request(0, noSessionEpoch, 0)
		req.Version = int16(version)
		_, cursors, err := r.Fetch(t.Context(), req, Terms{})
		want(t, "error", err, nil)
		entry, rest, err := batch.Next(r.DownConvert(cursors, req)[0])
		r.Finish()
		want(t, "error", err, nil)
		want(t, "magic", entry.Magic(), magic)
		want(t, "bytes after the record", len(rest), 0)
	}
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
