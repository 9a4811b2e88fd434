package share

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

// Pauses between attempts double from the first to the last.
const firstPause, lastPause = 10 * time.Millisecond, 500 * time.Millisecond

// Lease is how long a partition leader may deliver from its copy of a state, from when it last asked whether that
// still stands. Whoever replaces, deletes or takes over a state waits as long, and then knows that no copy is in use.
const Lease = 500 * time.Millisecond

// Client reaches the coordinator of each share-partition, on this broker or another.
type Client struct {
	local  *Coordinator
	self   int32
	remote *remotes
}

// NewClient returns the client of the broker self, whose own coordinator is local.
func NewClient(local *Coordinator, self int32, connect func(broker int32) peer.Link) *Client {
	return &Client{local: local, self: self, remote: newRemotes(connect, 2*local.opts.WriteTimeout)}
}

// Close fails the requests to other brokers.
func (c *Client) Close() { c.remote.close() }

// Initialize gives a group a state in each partition, and returns the failures. A start of -1 leaves the choice to
// share.auto.offset.reset, and keeps any state that there is. Another start replaces it, unless its epoch is higher,
// or is the same and a leader has read it.
func (c *Client) Initialize(
	ctx context.Context, group string, stateEpoch int32, starts map[kafka.PartitionID]int64,
) map[kafka.PartitionID]error {
	var requests []Request
	for p, start := range starts {
		requests = append(requests, Request{Action: Initialize, Key: Key{Group: group, Partition: p}, StateEpoch: stateEpoch, Start: start})
	}
	return c.failures(ctx, requests)
}

// Delete drops a group's state in partitions, if it has any, and returns the failures. One of a later epoch is kept.
func (c *Client) Delete(ctx context.Context, group string, stateEpoch int32, partitions []kafka.PartitionID) map[kafka.PartitionID]error {
	return c.failures(ctx, requestsFor(Delete, group, stateEpoch, partitions))
}

// Summaries returns how far a group has got in each of the partitions.
func (c *Client) Summaries(ctx context.Context, group string, partitions []kafka.PartitionID) map[kafka.PartitionID]Summary {
	summaries := make(map[kafka.PartitionID]Summary, len(partitions))
	for i, result := range c.Do(ctx, requestsFor(Summarize, group, 0, partitions)...) {
		summaries[partitions[i]] = result.Summary
	}
	return summaries
}

func requestsFor(action Action, group string, stateEpoch int32, partitions []kafka.PartitionID) []Request {
	requests := make([]Request, len(partitions))
	for i, p := range partitions {
		requests[i] = Request{Action: action, Key: Key{Group: group, Partition: p}, StateEpoch: stateEpoch}
	}
	return requests
}

func (c *Client) failures(ctx context.Context, requests []Request) map[kafka.PartitionID]error {
	failed := map[kafka.PartitionID]error{}
	replaced := false
	for i, result := range c.Do(ctx, requests...) {
		if req := requests[i]; result.Err != nil {
			failed[req.Partition] = result.Err
		} else if req.Action == Delete || req.Start != Unset {
			replaced = true
		}
	}
	if replaced {
		_ = sched.Sleep(ctx, Lease) // the change is made in any case
	}
	return failed
}

// Do returns the result of each request. It repeats those whose failure may pass, until ctx ends.
func (c *Client) Do(ctx context.Context, requests ...Request) []Result {
	results := make([]Result, len(requests))
	due := make([]int, len(requests))
	for i := range due {
		due[i] = i
	}
	for pause := firstPause; len(due) > 0; pause = min(2*pause, lastPause) {
		attempt := make([]Request, len(due))
		for i, index := range due {
			attempt[i] = requests[index]
		}
		c.createTopic(ctx, attempt[0].Key)
		var again []int
		for i, result := range sendAll(ctx, c.local.opts.WriteTimeout, attempt, c.Send) {
			results[due[i]] = result
			// The coordinator may be yet to hear of a new topic.
			if Passing(result.Err) || errors.Is(result.Err, kerr.UnknownTopicOrPartition) && c.local.exists(attempt[i].Partition) {
				again = append(again, due[i])
			}
		}
		if due = again; len(due) > 0 && sched.Sleep(ctx, pause) != nil {
			break
		}
	}
	return results
}

// Passing reports whether a request failed only for want of a coordinator.
func Passing(err error) bool {
	code := errcode.Of(err)
	return code == kerr.NotCoordinator.Code || code == kerr.CoordinatorNotAvailable.Code || code == kerr.CoordinatorLoadInProgress.Code
}

// Send makes one attempt, which is left out if ctx has ended before its turn. It calls done once, perhaps before it
// returns. Done must not block. This broker's coordinator is called directly.
func (c *Client) Send(ctx context.Context, req Request, done func(Result)) {
	home := c.local.opts.Metadata.Partition(kafka.Partition{Topic: metadata.ShareStateTopic, Index: c.local.PartitionOf(req.String())})
	switch {
	case home == nil || home.Leader == metadata.NoBroker:
		done(failure(kerr.CoordinatorNotAvailable))
	case home.Leader == c.self:
		c.local.send(ctx, req, done)
	default:
		c.remote.send(home.Leader, call{ctx, req, done})
	}
}

// createTopic asks this broker for a coordinator as a client would, which creates the topic.
func (c *Client) createTopic(ctx context.Context, key Key) {
	if c.local.opts.Metadata.Topic(metadata.ShareStateTopic) != nil {
		return
	}
	link := c.remote.connect(c.self)
	defer link.Close()
	const shareCoordinator, firstVersionWithIt = 2, 6
	// The handler logs a failure, and the attempt that follows finds no coordinator.
	_, _ = link.Request(ctx, &kmsg.FindCoordinatorRequest{
		Version: firstVersionWithIt, CoordinatorType: shareCoordinator, CoordinatorKeys: []string{key.String()},
	})
}
