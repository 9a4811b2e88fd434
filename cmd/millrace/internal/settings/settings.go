// Package settings reads and changes the settings of topics, groups and brokers over the Kafka protocol.
// It never returns a secret.
package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/config"
)

// Resource is something that has settings.
type Resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// Topic returns a topic's resource.
func Topic(name string) Resource { return Resource{kmsg.ConfigResourceTypeTopic, name} }

// Group returns a group's resource.
func Group(id string) Resource { return Resource{kmsg.ConfigResourceTypeGroupConfig, id} }

// Broker returns one broker's resource.
func Broker(id int32) Resource { return Resource{kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id))} }

// AllBrokers returns the resource that holds the defaults of every broker.
func AllBrokers() Resource { return Resource{kind: kmsg.ConfigResourceTypeBroker} }

// Loggers returns the resource that holds a broker's log levels.
func Loggers(id int32) Resource {
	return Resource{kmsg.ConfigResourceTypeBrokerLogger, Broker(id).name}
}

func (r Resource) String() string {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		return "topic " + r.name
	case r.kind == kmsg.ConfigResourceTypeGroupConfig:
		return "group " + r.name
	case r.kind == kmsg.ConfigResourceTypeBrokerLogger:
		return "the loggers of broker " + r.name
	case r.name == "":
		return "all brokers"
	}
	return "broker " + r.name
}

// Source is where a value was set.
type Source string

// The sources, from the highest precedence to the lowest.
const (
	FromTopic      Source = "topic"
	FromGroup      Source = "group"
	FromBroker     Source = "broker"
	FromAllBrokers Source = "all-brokers"
	FromFile       Source = "file"
	FromDefault    Source = "default"
)

func sourceOf(source kmsg.ConfigSource) Source {
	switch source {
	case kmsg.ConfigSourceDynamicTopicConfig:
		return FromTopic
	case kmsg.ConfigSourceGroupConfig:
		return FromGroup
	case kmsg.ConfigSourceDynamicBrokerConfig, kmsg.ConfigSourceDynamicBrokerLoggerConfig:
		return FromBroker
	case kmsg.ConfigSourceDynamicDefaultBrokerConfig:
		return FromAllBrokers
	case kmsg.ConfigSourceStaticBrokerConfig:
		return FromFile
	}
	return FromDefault
}

// Setting is the value that applies for a key.
type Setting struct {
	Key    string  `json:"key"`
	Value  *string `json:"value"` // nil if there is none, or it is a secret
	Secret bool    `json:"secret"`
	Source Source  `json:"source"`
}

// Describe returns the settings of each resource in order of key: all of them, or those of the given keys.
func Describe(ctx context.Context, c *client.Client, resources []Resource, keys ...string) (map[Resource][]Setting, error) {
	described := map[Resource][]Setting{}
	if len(resources) == 0 {
		return described, nil
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, r := range resources {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: r.kind, ResourceName: r.name, ConfigNames: keys,
		})
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("describe settings: %w", err)
	}
	var errs []error
	for _, answer := range resp.Resources {
		r := Resource{answer.ResourceType, answer.ResourceName}
		if err := client.RefusalOf(answer.ErrorCode, answer.ErrorMessage); err != nil {
			errs = append(errs, fmt.Errorf("describe %s: %w", r, err))
		}
		for _, entry := range answer.Configs {
			s := Setting{Key: entry.Name, Value: entry.Value, Source: sourceOf(entry.Source)}
			if entry.IsSensitive || config.IsPassword(entry.Name) {
				s.Value, s.Secret = nil, true
			}
			described[r] = append(described[r], s)
		}
		slices.SortFunc(described[r], func(a, b Setting) int { return cmp.Compare(a.Key, b.Key) })
	}
	return described, errors.Join(errs...)
}

// Edit changes one key.
type Edit struct {
	Op    kmsg.IncrementalAlterConfigOp
	Key   string
	Value string
}

// Change is [Alter] for a user's input. It refuses to unset an unknown key of a topic or group, which a broker would accept.
func Change(ctx context.Context, c *client.Client, r Resource, edits []Edit) error {
	fixedKeys := r.kind == kmsg.ConfigResourceTypeTopic || r.kind == kmsg.ConfigResourceTypeGroupConfig
	for _, e := range edits {
		if !fixedKeys || e.Op != kmsg.IncrementalAlterConfigOpDelete {
			continue
		}
		if found, err := Describe(ctx, c, []Resource{r}, e.Key); err == nil && len(found[r]) == 0 { // Alter reports the rest
			return fmt.Errorf("there is no setting %q for %s", e.Key, r)
		}
	}
	return Alter(ctx, c, map[Resource][]Edit{r: edits})
}

// Alter makes the edits of each resource, all or none, and leaves its other keys alone.
func Alter(ctx context.Context, c *client.Client, edits map[Resource][]Edit) error {
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	for r, list := range edits {
		asked := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
		for _, e := range list {
			asked.Configs = append(asked.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: e.Key, Op: e.Op, Value: &e.Value})
		}
		req.Resources = append(req.Resources, asked)
	}
	if len(req.Resources) == 0 {
		return nil
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return fmt.Errorf("change settings: %w", err)
	}
	var errs []error
	for _, answer := range resp.Resources {
		if r := (Resource{answer.ResourceType, answer.ResourceName}); answer.ErrorCode != 0 {
			refusal := client.Refusal(kerr.ErrorForCode(answer.ErrorCode), withoutSecrets(answer.ErrorMessage, edits[r]))
			errs = append(errs, fmt.Errorf("change %s: %w", r, refusal))
		}
	}
	return errors.Join(errs...)
}

// withoutSecrets drops a broker's message if it quotes a secret that was sent.
func withoutSecrets(message *string, sent []Edit) string {
	if message == nil || slices.ContainsFunc(sent, func(e Edit) bool {
		return config.IsPassword(e.Key) && e.Value != "" && strings.Contains(*message, e.Value)
	}) {
		return ""
	}
	return *message
}
