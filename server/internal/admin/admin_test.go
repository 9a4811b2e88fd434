package admin

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

func free(int) error { return nil }

// newAdmin returns that of a cluster with brokers 1 and 2, and no controller.
func newAdmin(t *testing.T) *Admin {
	t.Helper()
	static, _, err := config.Load(config.Sources{})
	wantCode(t, err, nil)
	tree, cache := embedded.InMemory(), metadata.NewCache()
	session := tree.Connect()
	t.Cleanup(func() { wantCode(t, errors.Join(session.Close(), tree.Close()), nil) })
	wantCode(t, znode.CreateRoots(t.Context(), session), nil)
	cache.Update(&kmsg.UpdateMetadataRequest{LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: 1}, {ID: 2}}})
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	return New(Options{Settings: settings.NewBroker(static, log), Store: session, Metadata: cache, Logger: log})
}

func wantCode(t *testing.T, got, want error) {
	t.Helper()
	if errcode.Of(got) != errcode.Of(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// wantStored compares the store with a count of partitions for each topic.
func wantStored(t *testing.T, a *Admin, want map[string]int) {
	t.Helper()
	names, err := znode.TopicNames(t.Context(), a.opts.Store)
	wantCode(t, err, nil)
	got := map[string]int{}
	for _, name := range names {
		topic, err := znode.ReadTopic(t.Context(), a.opts.Store, name)
		wantCode(t, err, nil)
		got[name] = len(topic.Partitions)
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the store has %v, want %v", got, want)
	}
}

func TestABadTopicIsRefusedAndTheOthersAreCreated(t *testing.T) {
	for name, c := range map[string]struct {
		topic NewTopic
		want  error
	}{
		"no partitions":     {NewTopic{Name: "t", Factor: 1}, kerr.InvalidPartitions},
		"too many replicas": {NewTopic{Name: "t", Partitions: 1, Factor: 3}, kerr.InvalidReplicationFactor},
		"an illegal name":   {NewTopic{Name: "a/b", Partitions: 1, Factor: 1}, kerr.InvalidTopicException},
		"a colliding name":  {NewTopic{Name: "good_one", Partitions: 1, Factor: 1}, kerr.InvalidTopicException},
		"uneven replicas":   {NewTopic{Name: "t", Replicas: [][]int32{{1, 2}, {1}}}, kerr.InvalidReplicaAssignment},
		"a bad setting": {
			NewTopic{Name: "t", Partitions: 1, Factor: 1, Config: map[string]string{"retention.ms": "soon"}}, kerr.InvalidConfig,
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, topics := newAdmin(t), []NewTopic{{Name: "good.one", Partitions: 3, Factor: 2}, c.topic}
			a.CreateTopics(t.Context(), topics, false, free)
			wantCode(t, topics[0].Err, nil)
			wantCode(t, topics[1].Err, c.want)
			wantStored(t, a, map[string]int{"good.one": 3})
		})
	}
}

func TestATopicIsNotStoredIfOnlyValidatedOrThrottled(t *testing.T) {
	a, topics := newAdmin(t), []NewTopic{{Name: "t", Partitions: 1, Factor: 1}}
	throttled := func(int) error { return kerr.ThrottlingQuotaExceeded }
	a.CreateTopics(t.Context(), topics, true, throttled)
	wantCode(t, topics[0].Err, nil)
	a.CreateTopics(t.Context(), topics, false, throttled)
	wantCode(t, topics[0].Err, kerr.ThrottlingQuotaExceeded)
	wantStored(t, a, nil)
}

func TestATopicOnlyGrowsAndNotWhileItIsDeleted(t *testing.T) {
	a := newAdmin(t)
	a.CreateTopics(t.Context(), []NewTopic{{Name: "t", Partitions: 2, Factor: 1}}, false, free)
	extend := func(e Extension) error {
		extensions := []Extension{e}
		a.ExtendTopics(t.Context(), extensions, false, free)
		return extensions[0].Err
	}
	wantCode(t, extend(Extension{Topic: "t", Total: 2}), kerr.InvalidPartitions)
	wantCode(t, extend(Extension{Topic: "other", Total: 3}), kerr.UnknownTopicOrPartition)
	wantCode(t, extend(Extension{Topic: "t", Total: 3, Replicas: [][]int32{{9}}}), kerr.InvalidReplicaAssignment)
	wantCode(t, extend(Extension{Topic: "t", Total: 4}), nil)

	noWait, cancel := context.WithCancel(t.Context())
	cancel()
	a.DeleteTopics(t.Context(), noWait, []*metadata.Topic{{Name: "t"}})
	wantCode(t, extend(Extension{Topic: "t", Total: 5}), kerr.InvalidTopicException)
	wantStored(t, a, map[string]int{"t": 4})
}
