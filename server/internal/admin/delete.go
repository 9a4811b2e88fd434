package admin

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// lingerForName bounds the wait for deleted topics' names to come free. A dead
// replica can hold a name for any time, and the deletion counts as done without it.
const lingerForName = time.Second

// DeleteTopics has the controller delete topics, and waits until wait ends for
// it to announce that they are gone. It returns an error or nil for each.
func (a *Admin) DeleteTopics(ctx, wait context.Context, topics []*metadata.Topic) []error {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	slices.Sort(names)
	names = slices.Compact(names)
	a.promises.recount(a.opts.Metadata) // while these topics still show that they were announced
	var marked []error
	a.work(ctx, func(ctx context.Context) { marked = znode.MarkForDeletion(ctx, a.opts.Store, names...) })
	for i, name := range names {
		marked[i] = explain(marked[i])
		if marked[i] == nil {
			a.opts.Logger.Info("deleting a topic", "topic", name)
		}
	}
	errs := make([]error, len(topics))
	for i, topic := range topics {
		position, _ := slices.BinarySearch(names, topic.Name)
		errs[i] = marked[position]
		if errs[i] != nil {
			continue
		}
		gone := func() bool { now := a.opts.Metadata.Topic(topic.Name); return now == nil || now.ID != topic.ID }
		if a.opts.Metadata.Await(wait, gone) != nil {
			errs[i] = kerr.RequestTimedOut
		}
	}
	a.awaitFreeNames(wait, names)
	return errs
}

// awaitFreeNames lets a client create a topic again right after deleting it.
func (a *Admin) awaitFreeNames(ctx context.Context, names []string) {
	ctx, cancel := context.WithTimeout(ctx, lingerForName)
	defer cancel()
	for delay := time.Millisecond; ; delay *= 2 {
		marked, err := znode.MarkedForDeletion(ctx, a.opts.Store)
		isMarked := func(name string) bool { _, found := slices.BinarySearch(marked, name); return found }
		if err != nil || !slices.ContainsFunc(names, isMarked) {
			return
		}
		if sched.Sleep(ctx, delay) != nil {
			return
		}
	}
}
