package admin

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/assign"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

var translations = []struct {
	cause error
	code  *kerr.Error
}{
	{znode.ErrTopicExists, kerr.TopicAlreadyExists},
	{kafka.ErrTopic, kerr.InvalidTopicException},
	{znode.ErrNoTopic, kerr.UnknownTopicOrPartition},
	{store.ErrTooLarge, kerr.PolicyViolation},
	{store.ErrSessionExpired, kerr.NotController},
	{assign.ErrPartitions, kerr.InvalidPartitions},
	{assign.ErrFactor, kerr.InvalidReplicationFactor},
}

// explain gives an error of the store or of placement its code.
func explain(err error) error {
	for _, t := range translations {
		if errors.Is(err, t.cause) {
			return errcode.New(t.code, "%v", err)
		}
	}
	return err
}
