package admin

import (
	"context"
	"errors"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// CheckTopic says why a name is not that of a topic which this broker knows.
func (a *Admin) CheckTopic(name string) error {
	if err := kafka.CheckTopic(name); err != nil {
		return explain(err)
	}
	return a.checkKnown(name)
}

func (a *Admin) checkKnown(name string) error {
	if a.metadata.Topic(name) == nil {
		return errcode.New(kerr.UnknownTopicOrPartition, "the topic %q does not exist", name)
	}
	return nil
}

// TopicSettings reads the overrides of topics from the store, which may be ahead of this
// broker, and returns a function that gives the settings of any one of those topics.
func (a *Admin) TopicSettings(ctx context.Context, topics []string) func(topic string) (*config.Topic, error) {
	var (
		overrides map[string]map[string]string
		malformed []error
		err       error
	)
	if len(topics) > 0 {
		a.work(ctx, func(ctx context.Context) { overrides, malformed, err = znode.TopicConfigs(ctx, a.store, topics) })
	}
	return func(topic string) (*config.Topic, error) {
		stored, read := overrides[topic]
		switch {
		case err != nil:
			return nil, err
		case !read && len(malformed) > 0:
			return nil, errcode.New(kerr.UnknownServerError, "the stored settings are unreadable; replace them with AlterConfigs")
		}
		settings, _ := a.config().StoredTopic(stored) // the topic cache logs what is unusable
		return settings, nil
	}
}

// AlterTopic changes a topic's overrides.
func (a *Admin) AlterTopic(ctx context.Context, topic string, change Change) error {
	if topic == "" {
		return errcode.New(kerr.InvalidRequest, "name a topic; the defaults of all topics are settings of the brokers")
	}
	if err := a.checkKnown(topic); err != nil {
		return err
	}
	return a.rewrite(ctx, znode.TopicEntity(topic), change, func(_ context.Context, overrides map[string]string) error {
		before := maps.Clone(overrides)
		if err := change.apply(overrides, a.config().InheritedTopicList); err != nil {
			return err
		}
		if _, err := a.config().Topic(overrides); err != nil {
			return errcode.New(kerr.InvalidConfig, "%v", err)
		}
		if metadata.IsInternal(topic) {
			return checkInternalSettings(topic, before, overrides, a.config())
		}
		return nil
	})
}

// AlterBroker changes the settings that are stored for this broker, or for all.
func (a *Admin) AlterBroker(ctx context.Context, keeper *settings.Broker, level config.Level, change Change) error {
	inherited := func(key string) (string, bool) { return a.config().InheritedList(level, key) }
	return a.rewrite(ctx, keeper.Entity(level), change, func(ctx context.Context, stored map[string]string) error {
		revised, err := keeper.Revise(ctx, level, stored, func(settings map[string]string) error {
			return change.apply(settings, inherited)
		})
		clear(stored)
		maps.Copy(stored, revised)
		return err
	})
}

func (a *Admin) rewrite(ctx context.Context, entity znode.Entity, change Change,
	revise func(context.Context, map[string]string) error,
) (err error) {
	a.work(ctx, func(ctx context.Context) {
		if !change.Replace && !change.ValidateOnly {
			err = znode.UpdateConfig(ctx, a.store, entity, func(stored map[string]string) error { return revise(ctx, stored) })
			return
		}
		var settings map[string]string
		if settings, err = znode.Config(ctx, a.store, entity); change.Replace && errors.Is(err, znode.ErrMalformed) {
			settings, err = map[string]string{}, nil
		}
		if err == nil {
			err = revise(ctx, settings)
		}
		if err == nil && !change.ValidateOnly {
			err = znode.SetConfig(ctx, a.store, entity, settings)
		}
	})
	return explain(err)
}
