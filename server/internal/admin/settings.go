package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// rootLogger is the one logger that the broker has.
const rootLogger = "root"

var errUnreadable = errcode.New(kerr.UnknownServerError, "the stored settings are unreadable; replace them with AlterConfigs")

// Resource is what has settings: a topic, a group, this broker's log, this broker or, without a name, every broker.
type Resource struct {
	Kind kmsg.ConfigResourceType
	Name string
}

// level is for a resource of the kind broker.
func (r Resource) level() config.Level {
	if r.Name == "" {
		return config.ClusterLevel
	}
	return config.BrokerLevel
}

// Description is a resource's settings, or why they cannot be given.
type Description struct {
	// Entries is a function because they take kilobytes for each resource. The caller must not change them.
	Entries func() []config.Entry
	Err     error
}

// Describe reads the overrides of topics and groups from the store, which may be ahead of this broker.
func (a *Admin) Describe(ctx context.Context, resources []Resource) map[Resource]Description {
	described := make(map[Resource]Description, len(resources))
	var topics, groups []string
	for _, r := range resources {
		var d Description
		switch {
		case r.Kind == kmsg.ConfigResourceTypeTopic:
			d.Err = cmp.Or(explain(kafka.CheckTopic(r.Name)), a.checkKnown(r.Name))
			if d.Err == nil {
				topics = append(topics, r.Name)
			}
		case r.Kind == kmsg.ConfigResourceTypeGroupConfig:
			if d.Err = checkGroupID(r.Name); d.Err == nil {
				groups = append(groups, r.Name)
			}
		case r.Kind == kmsg.ConfigResourceTypeBrokerLogger:
			root := config.Entry{
				Name: rootLogger, Value: new(a.opts.LogLevel.Name(ctx)), Source: int8(kmsg.ConfigSourceDynamicBrokerLoggerConfig),
			}
			d.Entries = func() []config.Entry { return []config.Entry{root} }
		case r.level() == config.ClusterLevel:
			d.Entries = a.config().DescribeCluster
		default:
			d.Entries = a.config().Describe
		}
		described[r] = d
	}
	if len(topics) > 0 {
		a.work(ctx, func(ctx context.Context) { a.describeTopics(ctx, topics, described) })
	}
	if len(groups) > 0 {
		a.work(ctx, func(ctx context.Context) { a.describeGroups(ctx, groups, described) })
	}
	return described
}

func (a *Admin) describeTopics(ctx context.Context, topics []string, into map[Resource]Description) {
	overrides, malformed, err := znode.TopicConfigs(ctx, a.opts.Store, topics)
	broker := a.config()
	describe := func(stored map[string]string) []config.Entry {
		effective, _ := broker.StoredTopic(stored) // package settings logs what is unusable
		return effective.Describe()
	}
	defaults := sync.OnceValue(func() []config.Entry { return describe(nil) })
	for _, topic := range topics {
		var d Description
		switch stored, read := overrides[topic]; {
		case err != nil:
			d.Err = err
		case !read && len(malformed) > 0:
			d.Err = errUnreadable
		case len(stored) == 0:
			d.Entries = defaults
		default:
			d.Entries = func() []config.Entry { return describe(stored) }
		}
		into[Resource{kmsg.ConfigResourceTypeTopic, topic}] = d
	}
}

// Alter makes all of a change or none. Once it returns, this broker goes by the new settings.
func (a *Admin) Alter(ctx context.Context, r Resource, change Change) (err error) {
	if err := change.check(); err != nil {
		return err
	}
	var entity znode.Entity
	switch r.Kind {
	case kmsg.ConfigResourceTypeTopic:
		entity = znode.TopicEntity(r.Name)
		err = a.alterTopic(ctx, r.Name, change)
	case kmsg.ConfigResourceTypeGroupConfig:
		entity = znode.GroupEntity(r.Name)
		err = a.alterGroup(ctx, r.Name, change)
	case kmsg.ConfigResourceTypeBroker:
		entity = a.opts.Settings.Entity(r.level())
		err = a.alterBroker(ctx, r.level(), change)
	default:
		return a.alterLogLevel(change)
	}
	if err != nil || change.ValidateOnly {
		return err
	}
	keys := make([]string, len(change.Edits))
	for i, edit := range change.Edits {
		keys[i] = edit.Name // never the value, which may be a secret
	}
	a.opts.Logger.Info("changed settings", "of", errcode.Clip(entity.Path()), "keys", errcode.Clip(strings.Join(keys, ",")),
		"others_removed", change.Replace, "principal", errcode.Clip(change.Principal))
	ctx, cancel := context.WithTimeout(ctx, config.RequestTimeout.Of(a.config()))
	defer cancel()
	_ = a.opts.Adopt(ctx, entity) // the change is stored, so its notification makes up for a failure here
	return nil
}

func (a *Admin) alterLogLevel(change Change) error {
	if change.Replace {
		return errcode.New(kerr.InvalidRequest, "only IncrementalAlterConfigs can change the level of the log")
	}
	if len(change.Edits) == 0 {
		return nil
	}
	for _, edit := range change.Edits {
		if edit.Name != rootLogger {
			return errcode.New(kerr.InvalidConfig, "there is no logger %q; Millrace has only %s", edit.Name, rootLogger)
		}
	}
	edit := change.Edits[0] // check allows a name once
	if edit.Op != kmsg.IncrementalAlterConfigOpSet {
		return errcode.New(kerr.InvalidRequest, "the level of %s can only be set", rootLogger)
	}
	level, ok := settings.ParseLevel(*edit.Value)
	if !ok {
		return errcode.New(kerr.InvalidConfig, "%q is not a level; use %s", *edit.Value, settings.LevelNames)
	}
	if !change.ValidateOnly {
		a.opts.Logger.Warn("changing the level of the log", "to", *edit.Value, "principal", errcode.Clip(change.Principal))
		a.opts.LogLevel.Set(level)
	}
	return nil
}

func (a *Admin) checkKnown(name string) error {
	if a.opts.Metadata.Topic(name) == nil {
		return errcode.New(kerr.UnknownTopicOrPartition, "the topic %q does not exist", name)
	}
	return nil
}

// alterTopic changes a topic's overrides.
func (a *Admin) alterTopic(ctx context.Context, topic string, change Change) error {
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

// alterBroker changes the settings that are stored for this broker, or for all.
func (a *Admin) alterBroker(ctx context.Context, level config.Level, change Change) error {
	inherited := func(key string) (string, bool) { return a.config().InheritedList(level, key) }
	return a.rewrite(ctx, a.opts.Settings.Entity(level), change, func(ctx context.Context, stored map[string]string) error {
		revised, err := a.opts.Settings.Revise(ctx, level, stored, func(settings map[string]string) error {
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
			err = znode.UpdateConfig(ctx, a.opts.Store, entity, func(stored map[string]string) error { return revise(ctx, stored) })
			return
		}
		var settings map[string]string
		if settings, err = znode.Config(ctx, a.opts.Store, entity); change.Replace && errors.Is(err, znode.ErrMalformed) {
			settings, err = map[string]string{}, nil
		}
		if err == nil {
			err = revise(ctx, settings)
		}
		if err == nil && !change.ValidateOnly {
			err = znode.SetConfig(ctx, a.opts.Store, entity, settings)
		}
	})
	return explain(err)
}
