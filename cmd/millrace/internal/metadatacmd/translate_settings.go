package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/kraft"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/password"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func (t translator) addSettings(ctx context.Context) error {
	plain, _ := t.settings.StoredTopic(nil)
	known := map[string]bool{}
	for _, entry := range plain.Describe() {
		known[entry.Name] = !strings.HasPrefix(entry.Name, "remote.")
	}
	for _, topic := range t.Topics {
		if err := t.setSettings(ctx, znode.TopicEntity(topic.Name), t.topicSettings(topic.Name, known)); err != nil {
			return err
		}
	}
	t.checkBrokerSettings()
	for owner, settings := range t.Settings {
		switch owner.Type {
		case kmsg.ConfigResourceTypeTopic:
		case kmsg.ConfigResourceTypeBroker:
			if err := t.addBrokerSettings(ctx, owner.Name, settings); err != nil {
				return err
			}
		case kmsg.ConfigResourceTypeGroupConfig:
			if err := t.addGroupSettings(ctx, owner.Name, settings); err != nil {
				return err
			}
		case kmsg.ConfigResourceTypeClientMetrics:
			t.report.leaveOutf("the subscription %.200q to clients' metrics, which are not collected", owner.Name)
		default:
			t.report.refusef("%.200q has settings as a resource of the unknown type %d", owner.Name, owner.Type)
		}
	}
	return nil
}

func (t translator) setSettings(ctx context.Context, owner znode.Entity, settings map[string]string) error {
	t.counts.Settings += len(settings)
	return znode.SetConfig(ctx, t.draft, owner, settings)
}

func (t translator) storedSettings(kind kmsg.ConfigResourceType, name string) map[string]string {
	return t.Settings[kraft.Resource{Type: kind, Name: name}]
}

// topicSettings leaves out the keys that mean nothing here. It refuses a value that cannot be used, as the broker's
// would stand in for it, and might delete records.
func (t translator) topicSettings(topic string, known map[string]bool) map[string]string {
	const tiered = "remote.storage.enable"
	settings := maps.Clone(t.storedSettings(kmsg.ConfigResourceTypeTopic, topic))
	for key, value := range settings {
		if key == tiered && strings.EqualFold(strings.TrimSpace(value), "true") {
			t.report.refusef("topic %q is tiered, and records that only the remote store has could not be read", topic)
			delete(settings, key)
		} else if !known[key] {
			t.report.leaveOutf("topic %q: %.200q, which Millrace does not have", topic, key)
			delete(settings, key)
		}
	}
	_, problems := t.settings.StoredTopic(settings)
	for _, problem := range problems {
		t.report.refusef("topic %q: %v", topic, problem)
	}
	return settings
}

// addBrokerSettings encrypts the passwords, which KRaft keeps in the clear.
func (t translator) addBrokerSettings(ctx context.Context, broker string, settings map[string]string) error {
	owner := znode.DefaultEntity(znode.BrokerKind)
	if broker != "" {
		id, err := strconv.ParseUint(broker, 10, 31)
		if err != nil {
			return fmt.Errorf("there are settings for %.200q, which is no broker's id", broker)
		}
		owner = znode.BrokerEntity(int32(id))
	}
	vault, sealed := password.NewVault(t.settings.PasswordEncoder()), map[string]string{}
	for key, value := range settings {
		var err error
		if sealed[key], err = vault.Seal(key, value); err != nil {
			t.report.refusef("broker %s: %.200q must be stored encrypted, with a secret that all nodes share: %v", owner.Name, key, err)
		}
	}
	return t.setSettings(ctx, owner, sealed)
}

// checkBrokerSettings judges those that apply to this node, as only its own file can tell what they would do.
func (t translator) checkBrokerSettings() {
	if !t.settings.IsBroker() {
		return
	}
	own := t.storedSettings(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(t.report.Node)))
	next, problems := t.settings.WithStored(own, t.storedSettings(kmsg.ConfigResourceTypeBroker, ""))
	t.checkMeanings(next)
	for _, key := range next.Unknown() {
		t.report.leaveOutf("brokers: %s, which Millrace does not have", key)
	}
	for _, problem := range problems {
		invalid, ok := errors.AsType[*config.InvalidError](problem)
		if ok && !guardsAccessOrRecords(invalid.Key) {
			t.report.leaveOutf("brokers: %v", problem)
		} else {
			t.report.refusef("brokers: %v; move it to their files and delete it with kafka-configs", problem)
		}
	}
}

func guardsAccessOrRecords(key string) bool {
	return slices.ContainsFunc([]string{"ssl.", "sasl.", "listener", "principal.", "retention.", "cleanup.", "insync."},
		func(word string) bool { return strings.Contains(key, word) && !strings.HasPrefix(key, "remote.") })
}
