package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// AutoCreate creates topics on their first use, with the broker's defaults. For
// each it returns what the client is told, which at best is to ask again.
func (a *Admin) AutoCreate(ctx context.Context, names []string, toll Toll) []error {
	topics := make([]NewTopic, len(names))
	for i, name := range names {
		topics[i] = NewTopic{Name: name, Partitions: UseDefault, Factor: UseDefault}
		if _, busy := a.autoCreating.LoadOrStore(name, struct{}{}); busy {
			topics[i].Err = kerr.LeaderNotAvailable
		} else {
			defer a.autoCreating.Delete(name)
		}
	}
	a.CreateTopics(ctx, topics, false, toll)
	errs := make([]error, len(names))
	for i, t := range topics {
		errs[i] = t.Err
		switch {
		case t.Err == nil, errors.Is(t.Err, kerr.TopicAlreadyExists), errors.Is(t.Err, kerr.NotController),
			errors.Is(t.Err, context.DeadlineExceeded):
			errs[i] = kerr.LeaderNotAvailable
		case metadata.IsInternal(t.Name) && !errors.Is(t.Err, kerr.LeaderNotAvailable):
			a.peerLog.Warn("cannot create an internal topic", "topic", t.Name, "error", t.Err)
		}
	}
	return errs
}
