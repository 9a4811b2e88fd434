//go:build integration

package swap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// A scratch topic is made after one swap and deleted after the next. It gets these records, and loses the first.
var scratchValues = []string{"deleted", "kept", "also kept"}

func scratchTopic(step int) string { return fmt.Sprint("scratch-", step) }

// createAndMove has a topic's only replica go to the newest broker and away from it. Each copy begins above offset 0.
func (c *cluster) createAndMove(topic string, newest int32) {
	c.t.Helper()
	c.operator.createTopic(topic, 1, 1, harness.Settings{"min.insync.replicas": "1"})
	c.awaitReplicas(topic, func(replicas []int32) bool { return len(replicas) == 1 })
	writer := c.operator.client(kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1))
	defer writer.Close()
	for _, value := range scratchValues {
		harness.Check(c.t, writer.ProduceSync(patient(c.t), kgo.StringRecord(value)).FirstErr())
	}
	c.operator.deleteRecords(topic, 1)
	next := newest%brokerCount + 1
	for _, replicas := range [][]int32{{next}, {newest}, {next%brokerCount + 1}, brokerIDs} {
		c.operator.once("reassigning "+topic, func(ctx context.Context, admin *kadm.Client) error {
			moves, err := admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{topic: {0: replicas}})
			return errors.Join(err, moves.Error())
		})
		c.awaitReplicas(topic, func(now []int32) bool { return slices.Equal(now, replicas) })
		c.awaitLogs(topic, replicas...)
	}
}

func (c *cluster) awaitReplicas(topic string, wanted func([]int32) bool) {
	c.t.Helper()
	c.awaitViews("the replicas of "+topic, func(view *kmsg.MetadataResponse) error {
		if !lists(view, topic) {
			return errors.New("it has no such topic")
		}
		return everyPartition(view, func(name string, p partitionView) bool {
			return name != topic || wanted(p.Replicas) && len(p.ISR) == len(p.Replicas) && slices.Contains(p.Replicas, p.Leader)
		})
	})
}

func lists(view *kmsg.MetadataResponse, topic string) bool {
	return slices.ContainsFunc(view.Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == topic })
}

// awaitLogs waits until just these brokers have the topic on disk.
func (c *cluster) awaitLogs(topic string, holders ...int32) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprint("only brokers ", holders, " to hold ", topic), func() error {
		for _, id := range brokerIDs {
			if _, err := os.Stat(filepath.Join(c.broker(id).LogDir(), topic+"-0")); (err == nil) != slices.Contains(holders, id) {
				return errors.Join(fmt.Errorf("broker %d differs", id), err)
			}
		}
		return nil
	})
}

func (c *cluster) checkAndDelete(topic string) {
	c.t.Helper()
	c.operator.awaitValues(topic, 0, scratchValues[1:])
	c.operator.once("deleting "+topic, func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, topic)
		return err
	})
	c.awaitViews(topic+" to be forgotten", func(view *kmsg.MetadataResponse) error {
		if lists(view, topic) {
			return errors.New("it is listed")
		}
		return nil
	})
	c.awaitLogs(topic)
}
