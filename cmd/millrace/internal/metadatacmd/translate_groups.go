package metadatacmd

import (
	"context"
	"maps"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const deadLetterTopic = "errors.deadletterqueue.topic.name"

// addGroupSettings leaves out what no broker could use, which would also stand in the way of every later change.
// It keeps a number that is out of this node's bounds, since the node may be a controller, and brokers go by their own.
func (t translator) addGroupSettings(ctx context.Context, id string, stored map[string]string) error {
	if id == "" || len(id) > znode.MaxGroupIDBytes {
		t.report.refusef("group %.200q has settings, for which its id must have from 1 to %d bytes", id, znode.MaxGroupIDBytes)
		return nil
	}
	settings := maps.Clone(stored)
	for key, value := range stored {
		switch err := config.CheckGroupSetting(key, value); {
		case err == nil:
			continue
		case key == deadLetterTopic && value != "":
			t.report.refusef("group %.200q has a dead-letter topic, and the records meant for it would be dropped; "+
				"to accept that, delete its %s with kafka-configs", id, key)
		default:
			t.report.leaveOutf("group %.200q: %v", id, err)
		}
		delete(settings, key)
	}
	return t.setSettings(ctx, znode.GroupEntity(id), settings)
}
