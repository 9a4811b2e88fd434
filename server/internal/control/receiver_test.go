package control

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

const brokerEpoch = 7

// recorder notes what reaches the replicas and the coordinators.
type recorder struct{ calls []string }

func (r *recorder) note(call string) { r.calls = append(r.calls, call) }

func (r *recorder) TakeRoles([]replica.Role, map[int32]peer.Address) error {
	r.note("roles")
	return nil
}

func (r *recorder) StopReplicas([]replica.Stop) error {
	r.note("stop")
	return nil
}

func (r *recorder) MetadataUpdated([]kmsg.UpdateMetadataRequestTopicState) { r.note("metadata") }
func (r *recorder) RetireTopic(topic *metadata.Topic)                      { r.note("retire " + topic.Name) }

func (r *recorder) want(t *testing.T, calls ...string) {
	t.Helper()
	if !slices.Equal(r.calls, calls) {
		t.Fatalf("got calls %q, want %q", r.calls, calls)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func newReceiver(t *testing.T) (*Receiver, *recorder) {
	t.Helper()
	static, _, err := config.Load(config.Sources{})
	wantError(t, err, nil)
	log, tree := slog.New(slog.NewTextHandler(t.Output(), nil)), embedded.InMemory()
	session := tree.Connect()
	wantError(t, znode.CreateRoots(t.Context(), session), nil)
	topics, err := settings.LoadTopics(t.Context(), func() *config.Broker { return static }, session, log)
	wantError(t, err, nil)
	seen := &recorder{}
	r := New(Options{
		BrokerEpoch: func() int64 { return brokerEpoch }, Metadata: metadata.NewCache(), Topics: topics, Store: session,
		Replicas: seen, Deleted: func(removed []metadata.Removed) { seen.note("deleted " + removed[0].Topic) }, Logger: log,
	})
	t.Cleanup(func() {
		r.Close()
		wantError(t, errors.Join(session.Close(), tree.Close()), nil)
	})
	return r, seen
}

func TestAStaleRequestIsNotCarriedOut(t *testing.T) {
	for name, c := range map[string]struct {
		from Origin
		want error
	}{
		"from a former controller":   {Origin{ControllerEpoch: 1, BrokerEpoch: brokerEpoch, Conn: 6}, kerr.StaleControllerEpoch},
		"to an earlier registration": {Origin{ControllerEpoch: 2, BrokerEpoch: brokerEpoch - 1, Conn: 6}, kerr.StaleBrokerEpoch},
		"on an earlier connection":   {Origin{ControllerEpoch: 2, BrokerEpoch: brokerEpoch, Conn: 4}, errOvertaken},
	} {
		t.Run(name, func(t *testing.T) {
			r, seen := newReceiver(t)
			wantError(t, r.LeaderAndISR(t.Context(), Origin{ControllerEpoch: 2, BrokerEpoch: brokerEpoch, Conn: 5}, nil, nil), nil)
			wantError(t, r.LeaderAndISR(t.Context(), c.from, nil, nil), c.want)
			wantError(t, r.StopReplica(c.from, nil), c.want)
			wantError(t, r.UpdateMetadata(c.from, &kmsg.UpdateMetadataRequest{}), c.want)
			seen.want(t, "roles")
		})
	}
}

func TestNothingIsCarriedOutAfterClose(t *testing.T) {
	r, seen := newReceiver(t)
	r.Close()
	wantError(t, r.StopReplica(Origin{BrokerEpoch: AnyBrokerEpoch}, nil), context.Canceled)
	seen.want(t)
}

func TestANewControllerHasMissedDeletionsMadeUp(t *testing.T) {
	r, seen := newReceiver(t)
	wantError(t, r.UpdateMetadata(Origin{ControllerEpoch: 1, BrokerEpoch: brokerEpoch}, &kmsg.UpdateMetadataRequest{
		TopicStates: []kmsg.UpdateMetadataRequestTopicState{
			{Topic: "t", PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{Leader: 2}}},
		},
	}), nil)
	wantError(t, r.UpdateMetadata(Origin{ControllerEpoch: 2, BrokerEpoch: brokerEpoch}, &kmsg.UpdateMetadataRequest{}), nil)
	r.running.Wait()
	seen.want(t, "metadata", "metadata", "retire t", "deleted t")
	if known := r.opts.Metadata.PartitionCount(); known != 0 {
		t.Errorf("%d partitions are still known", known)
	}
}
