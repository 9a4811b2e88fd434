package statelog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// writer is the scratch space of a log's goroutine.
type writer struct {
	log      *Log
	builder  batch.Builder
	appender replica.Appender
	waiter   replica.Waiter
	writes   []replica.Write
}

var errNothingToWrite = errors.New("the entry only keeps a place in the order of completions")

func (w *writer) write(ctx context.Context, entries []Entry) {
	opts := replica.AppendOptions{AllAcks: !w.log.settings.LeaderAckOnly, Internal: true, InternalEpoch: w.log.epoch}
	now := time.Now()
	w.writes = w.writes[:0]
	for i := range entries {
		w.writes = append(w.writes, w.build(&entries[i], now.UnixMilli()))
		opts.RequireVerification = opts.RequireVerification || entries[i].RequireVerification
	}
	w.appender.Append(w.writes, opts)
	w.waiter.Await(ctx, w.writes, now.Add(noTimeout))
	for i := range entries {
		if err := ClientError(w.writes[i].Err); err != nil {
			entries[i].Done(-1, err)
		} else {
			entries[i].Done(w.writes[i].Result.FirstOffset, nil)
		}
	}
}

func (w *writer) build(entry *Entry, nowMs int64) replica.Write {
	if len(entry.Records) == 0 {
		return replica.Write{Err: errNothingToWrite}
	}
	w.builder.Producer, w.builder.Transactional = entry.Producer, entry.Producer != nil
	for _, record := range entry.Records {
		w.builder.Add(nowMs, record.Key, record.Value, record.Headers...)
	}
	return replica.Write{Partition: w.log.partition, Records: w.builder.Build(), Verified: entry.Verified}
}

// ClientError turns the error of a write to an internal topic into what a coordinator's client is told.
func ClientError(err error) error {
	if err == nil || errors.Is(err, errNothingToWrite) {
		return nil
	}
	if errors.Is(err, engine.ErrDiskFull) {
		return errcode.New(kerr.CoordinatorNotAvailable, "%v", err)
	}
	switch errcode.Of(err) {
	case kerr.NotEnoughReplicasAfterAppend.Code:
		// The high watermark passed the write before the in-sync set shrank, so every replay will see it.
		return nil
	case kerr.NotEnoughReplicas.Code, kerr.UnknownTopicOrPartition.Code:
		return errcode.New(kerr.CoordinatorNotAvailable, "%v", err)
	case kerr.NotLeaderForPartition.Code, kerr.FencedLeaderEpoch.Code, kerr.UnknownLeaderEpoch.Code,
		kerr.KafkaStorageError.Code, kerr.RequestTimedOut.Code: // a wait is cut short only by the end of the epoch
		return kerr.NotCoordinator
	case kerr.MessageTooLarge.Code, kerr.RecordListTooLarge.Code:
		return fmt.Errorf("%w (%s)", ErrTooLarge, err.Error())
	default:
		return err
	}
}
