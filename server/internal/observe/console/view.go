package console

import (
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

// view is a broker as one caller sees it. What the caller may not describe is as if it did not exist.
type view struct {
	*Broker
	caller web.Caller
}

// topicNamed returns nil for a topic that is hidden or absent.
func (v view) topicNamed(name string) *metadata.Topic {
	if !v.caller.SeesTopic(name) {
		return nil
	}
	return v.Metadata.Topic(name)
}

// withoutHiddenTopics changes groups, and returns them.
func (v view) withoutHiddenTopics(groups []lag.Group) []lag.Group {
	for i, g := range groups {
		groups[i], _ = g.Split(v.caller.SeesTopic)
	}
	return groups
}
