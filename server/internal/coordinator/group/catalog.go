package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/assignor"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// catalog shows groups the topics of the metadata cache.
type catalog struct{ cache *metadata.Cache }

func (c catalog) Version() uint64 { return c.cache.TopicsVersion() }

func (c catalog) Topic(name string) (assignor.Topic, bool) {
	t := c.cache.Topic(name)
	if t == nil || !t.ID.Known() {
		return assignor.Topic{}, false
	}
	return assignor.Topic{ID: t.ID, Partitions: int32(len(t.Partitions))}, true
}

func (c catalog) Name(id kafka.TopicID) (string, bool) {
	if t := c.cache.TopicByID(id); t != nil {
		return t.Name, true
	}
	return "", false
}

// match returns the visible topics that a regular expression matches.
func (c catalog) match(regex string, visible func(topic string) bool) (*modern.Matches, error) {
	pattern, err := kafka.CompilePattern(regex)
	if err != nil {
		return nil, errcode.New(kerr.InvalidRegularExpression, "%v", err)
	}
	matches := &modern.Matches{Regex: regex, Version: c.Version()}
	for _, t := range c.cache.Topics() {
		if pattern.Matches(t.Name) && visible(t.Name) {
			matches.Topics = append(matches.Topics, t.Name)
		}
	}
	return matches, nil
}
