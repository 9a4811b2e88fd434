package admin

import (
	"cmp"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

var errInternalPartitions = errcode.New(kerr.InvalidTopicException,
	"an internal topic cannot get more partitions: groups and transactions are found by their count, and would be lost")

// internalTopic returns one of the coordinators' topics as the broker's settings describe it, for so many live brokers.
func internalTopic(name string, cfg *config.Broker, brokers int) NewTopic {
	if name == metadata.OffsetsTopic {
		return NewTopic{
			Partitions: config.OffsetsTopicNumPartitions.Of(cfg),
			Factor:     cfg.Fitted(config.OffsetsTopicReplicationFactor, brokers),
			Config:     cfg.OffsetsTopicSettings(),
		}
	}
	if name == metadata.ShareStateTopic {
		return NewTopic{
			Partitions: config.ShareStateTopicNumPartitions.Of(cfg),
			Factor:     cfg.Fitted(config.ShareStateTopicReplicationFactor, brokers),
			Config:     cfg.ShareStateTopicSettings(brokers),
		}
	}
	return NewTopic{
		Partitions: config.TransactionStateLogNumPartitions.Of(cfg),
		Factor:     cfg.Fitted(config.TransactionStateLogReplicationFactor, brokers),
		Config:     cfg.TransactionsTopicSettings(brokers),
	}
}

// completeInternal fills in what a request for an internal topic leaves open, and refuses what would lose its contents.
func completeInternal(t *NewTopic, cfg *config.Broker, brokers int) error {
	standard := internalTopic(t.Name, cfg, brokers)
	if t.Partitions == UseDefault {
		t.Partitions = standard.Partitions
	}
	if t.Factor == UseDefault {
		t.Factor = standard.Factor
	}
	// A Kafka broker goes by its own setting until it restarts, and by the topic's count from then on.
	if count := cmp.Or(len(t.Replicas), t.Partitions); count != standard.Partitions {
		return errcode.New(kerr.InvalidPartitions, "the broker's settings give %s %d partitions, not %d", t.Name, standard.Partitions, count)
	}
	settings := maps.Clone(standard.Config)
	maps.Copy(settings, t.Config)
	t.Config = settings
	return checkInternalSettings(t.Name, standard.Config, settings, cfg)
}

// checkInternalSettings refuses a change to an internal topic's overrides that lets retention delete its records, or
// that drops a safeguard which it was created with, as an AlterConfigs does that merely fails to name it.
func checkInternalSettings(name string, before, after map[string]string, cfg *config.Broker) error {
	standard := internalTopic(name, cfg, 1).Config // Nothing here depends on the number of brokers.
	for _, key := range []string{config.TopicCleanupPolicy.Key(), "retention.ms", "retention.bytes"} {
		if want := standard[key]; want != "" && after[key] != before[key] && strings.TrimSpace(after[key]) != want {
			return errcode.New(kerr.InvalidConfig, "%s must keep %s=%s, or retention would delete what it holds", name, key, want)
		}
	}
	for _, key := range []string{config.TopicMinInsyncReplicas.Key(), config.TopicUncleanLeaderElectionEnable.Key()} {
		if standard[key] != "" && before[key] != "" && after[key] == "" {
			return errcode.New(kerr.InvalidConfig, "%s must keep a %s of its own; name it with the value that you want", name, key)
		}
	}
	return nil
}
