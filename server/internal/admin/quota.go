package admin

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// quota counts what one request adds against millrace.max.partitions.
type quota struct {
	promises    *promises
	used, limit int
}

func (a *Admin) newQuota() *quota {
	a.promises.recount(a.opts.Metadata)
	return &quota{&a.promises, a.promises.count(), config.MaxPartitions.Of(a.config())}
}

// check comes before partitions are placed, and take once nothing else speaks against them.
func (q *quota) check(partitions int) error {
	if q.used+partitions > q.limit {
		return q.refusal(partitions)
	}
	return nil
}

// promise comes just before a topic is stored with added partitions, and checks again against the requests that run beside this one.
func (q *quota) promise(topic string, total, added int) (withdraw func(), err error) {
	if withdraw = q.promises.give(topic, total, added, q.limit); withdraw == nil {
		return nil, q.refusal(added)
	}
	return withdraw, nil
}

func (q *quota) refusal(partitions int) error {
	return errcode.New(kerr.PolicyViolation, "%d more partitions would pass %s, which is %d", partitions, config.MaxPartitions.Key(), q.limit)
}

func (q *quota) take(partitions int) { q.used += partitions }
