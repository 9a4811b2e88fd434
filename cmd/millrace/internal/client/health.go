package client

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/health"
)

// HealthAnswer is what one broker says of its logs and directories.
type HealthAnswer struct {
	health.Report
	Broker int32
	Err    error
}

// AskHealth asks several brokers at once, and returns their answers in the same order.
func (c *Client) AskHealth(ctx context.Context, brokers []int32, question func(broker int32) health.Question) []HealthAnswer {
	answers := make([]HealthAnswer, len(brokers))
	var asking sync.WaitGroup
	for i, id := range brokers {
		req := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}} // nil would mean all
		question(id).AddTo(&req.UnknownTags)
		asking.Go(func() {
			answers[i].Broker = id
			resp, err := req.RequestWith(ctx, c.Broker(int(id)))
			if err == nil {
				err = answers[i].read(resp)
			}
			answers[i].Err = err
		})
	}
	asking.Wait()
	return answers
}

func (a *HealthAnswer) read(resp *kmsg.DescribeLogDirsResponse) error {
	report, err := health.ReportIn(&resp.UnknownTags)
	if err := errors.Join(RefusalOf(resp.ErrorCode, nil), err); err != nil {
		return err
	}
	if report != nil {
		a.Report = *report
		return nil
	}
	// The broker does not know the question, as Apache Kafka does not, and tells only of failed directories.
	a.Report = health.Collect(func(yield func(health.Fault) bool) {
		for _, dir := range resp.Dirs {
			if dir.ErrorCode == kerr.KafkaStorageError.Code && !yield(failedDir(dir.Dir)) {
				return
			}
		}
	})
	return nil
}

func failedDir(path string) health.Fault {
	return health.Fault{
		Kind: health.DirOffline, Dir: path, Cause: "the broker's log has the cause", Next: health.ReplaceDisk,
	}
}
