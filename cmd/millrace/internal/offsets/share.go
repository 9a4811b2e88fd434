package offsets

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// Progress is how far a share group is in a partition. What the broker does not know is negative.
type Progress struct {
	// Start is the offset before which the group is done with every record.
	Start int64
	// Lag counts the records from there on that it is not done with.
	Lag int64
}

// OfShareGroup returns a share group's progress in each partition that it has been given.
func OfShareGroup(ctx context.Context, c *client.Client, group string) (map[kafka.Partition]Progress, error) {
	req := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	req.Groups = []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, client.Refusal(err, "")
	}
	found := map[kafka.Partition]Progress{}
	for _, g := range resp.Groups {
		err = cmp.Or(err, client.RefusalOf(g.ErrorCode, g.ErrorMessage))
		for _, topic := range g.Topics {
			for _, answer := range topic.Partitions {
				p := kafka.Partition{Topic: topic.Topic, Index: answer.Partition}
				if refusal := client.RefusalOf(answer.ErrorCode, answer.ErrorMessage); refusal != nil {
					return nil, fmt.Errorf("partition %v: %w", p, refusal)
				}
				found[p] = Progress{answer.StartOffset, answer.Lag}
			}
		}
	}
	return found, err
}
