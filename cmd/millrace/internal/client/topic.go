package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Topic returns a topic's partitions and their leaders.
func (c *Client) Topic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	if name == "" {
		return kadm.TopicDetail{}, missingTopicError(name)
	}
	topics, err := c.Admin.ListTopics(ctx, name)
	if err == nil {
		err = topics[name].Err
	}
	return topics[name], TopicError(name, err, "")
}

// TopicError is [Refusal] for a request about one topic.
func TopicError(name string, err error, message string) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return missingTopicError(name)
	}
	return fmt.Errorf("topic %q: %w", name, Refusal(err, message))
}

type missingTopicError string

func (e missingTopicError) Error() string { return fmt.Sprintf("topic %q does not exist", string(e)) }
func (missingTopicError) Unwrap() error   { return kerr.UnknownTopicOrPartition }
