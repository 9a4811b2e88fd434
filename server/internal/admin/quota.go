package admin

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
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
	withdraw = q.promises.give(topic, total, added, q.limit)
	if withdraw == nil {
		return nil, q.refusal(added)
	}
	return withdraw, nil
}

func (q *quota) refusal(partitions int) error {
	return errcode.New(kerr.PolicyViolation, "%d more partitions would pass %s, which is %d", partitions, config.MaxPartitions.Key(), q.limit)
}

func (q *quota) take(partitions int) { q.used += partitions }

// promiseLifetime ends the promise of partitions that are never announced, as when another broker deletes their topic first.
const promiseLifetime = 5 * time.Minute

// promises counts the cluster's partitions, with those that this broker has
// accepted and the controller has yet to announce. Without them, requests that
// do not wait for the controller could pass any limit.
type promises struct {
	mu    sync.Mutex // guards the fields below
	given map[*promise]struct{}
	total int // as of the last recount, and what was promised since
}

type promise struct {
	topic      string
	partitions int // of the whole topic
	until      time.Time
}

// recount forgets the promises that are kept.
func (p *promises) recount(cache *metadata.Cache) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, unannounced := time.Now(), map[string]int{}
	for promised := range p.given {
		missing := promised.partitions
		if topic := cache.Topic(promised.topic); topic != nil {
			missing -= len(topic.Partitions)
		}
		if missing <= 0 || now.After(promised.until) {
			delete(p.given, promised)
		} else {
			unannounced[promised.topic] = max(unannounced[promised.topic], missing)
		}
	}
	p.total = cache.PartitionCount() // last, so that what is announced meanwhile is not missed
	for _, missing := range unannounced {
		p.total += missing
	}
}

func (p *promises) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total
}

// give promises that a topic grows by added partitions to a total, unless the cluster would pass limit.
// It returns nil if so, and otherwise what takes the promise back if the change is not stored.
func (p *promises) give(topic string, total, added, limit int) (withdraw func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.total+added > limit {
		return nil
	}
	if p.given == nil {
		p.given = map[*promise]struct{}{}
	}
	p.total += added
	given := &promise{topic, total, time.Now().Add(promiseLifetime)}
	p.given[given] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.given, given)
	}
}
