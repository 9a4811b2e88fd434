package statelog

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/replica/replicatest"
)

var first = kafka.Partition{Topic: "state"}

// state is the keys that a replay found.
type state struct {
	log  *Log
	keys []string
}

type fixture struct {
	*Registry[*state]
	broker    *replicatest.Broker
	failLoads atomic.Bool
	unloaded  atomic.Int32
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{broker: replicatest.Start(t, "message.max.bytes=1000")}
	f.Registry = NewRegistry(Options[*state]{
		Settings: Settings{Topic: first.Topic, Partitions: 1, LoadBytes: 1},
		Metadata: f.broker.Metadata, Logger: f.broker.Logger, Load: f.load, Unload: func(*state) { f.unloaded.Add(1) },
	})
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) load(ctx context.Context, log *Log) (*state, error) {
	if f.failLoads.Load() {
		return nil, errors.New("cannot load")
	}
	s := &state{log: log}
	return s, log.Replay(ctx, func(b batch.Batch) error {
		for record, err := range b.Records(1 << 20) {
			if err != nil {
				return err
			}
			s.keys = append(s.keys, string(record.Key))
		}
		return nil
	})
}

func (f *fixture) elect(epoch int32) (*state, error) {
	f.Elected(f.broker.Lead(first, epoch), epoch)
	synctest.Wait()
	return f.For("id")
}

// write appends an entry of one record, and waits for its outcome.
func (s *state) write(key string) (offset int64, err error) {
	done := make(chan struct{})
	entry := Entry{Records: []Record{{Key: []byte(key)}}, Done: func(at int64, outcome error) {
		offset, err = at, outcome
		close(done)
	}}
	if err := s.log.Append(entry); err != nil {
		return -1, err
	}
	<-done
	return offset, err
}

func TestEachEpochLoadsWhatTheEarlierOnesStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		old, err := f.elect(0)
		want(t, "error", err, nil)
		for i, key := range []string{"a", "b"} {
			offset, err := old.write(key)
			want(t, "error", err, nil)
			want(t, "offset", offset, int64(i))
		}
		_, err = old.write(strings.Repeat("x", 1000))
		want(t, "too large", errors.Is(err, ErrTooLarge), true)

		current, err := f.elect(1)
		want(t, "error", err, nil)
		want(t, "keys", current.keys, []string{"a", "b"})
		want(t, "states unloaded", f.unloaded.Load(), 1)
		_, err = old.write("late")
		want[error](t, "a write of the old epoch", err, kerr.NotCoordinator)
	})
}

func TestNothingIsWrittenOnceThePartitionHasALaterEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		old, _ := f.elect(0)
		f.broker.Lead(first, 1) // of which the registry has not heard
		_, err := old.write("late")
		want[error](t, "error", err, kerr.NotCoordinator)
		current, _ := f.elect(2)
		want(t, "keys", current.keys, nil)
	})
}

func TestAResignedPartitionIsNotServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		_, err := f.elect(0)
		want(t, "error", err, nil)
		f.Resigned(first.Index)
		_, err = f.For("id")
		want[error](t, "error", err, kerr.NotCoordinator)
		want(t, "partitions led", f.Led(), nil)
		<-f.After(first.Index, func(*state) { t.Error("ran on a state that was given up") })
	})
}

func TestAFailedLoadIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.failLoads.Store(true)
		_, err := f.elect(0)
		want[error](t, "error", err, kerr.CoordinatorNotAvailable)
		f.failLoads.Store(false)
		time.Sleep(firstLoadRetry)
		synctest.Wait()
		_, err = f.For("id")
		want(t, "error after the retry", err, nil)
	})
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
