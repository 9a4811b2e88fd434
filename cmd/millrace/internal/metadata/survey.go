package metadata

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	scanBytes            = 1 << 20
	maxDecompressedBytes = 128 << 20
)

// replica is what one log says about its partition.
type replica struct {
	broker      int32
	topic       string
	index       int32
	dir         string
	topicID     [16]byte // zero if the log has none
	leaderEpoch int32    // the highest that it has heard of, or -1
	dataEpoch   int32    // of its last batch, or -1
	end         int64
	producerID  int64 // the highest that it mentions, or -1
}

// openLogs locks and loads a broker's directories. Under the engine's
// default settings nothing expires or is compacted meanwhile.
func openLogs(ctx context.Context, dirs []string, log *slog.Logger) (*engine.Engine, error) {
	return engine.Open(vfs.NewContext(ctx, vfs.OwnerKeeping{}), engine.Options{
		Dirs:       dirs,
		Logger:     log,
		Replicated: true, // which leaves the high watermarks alone
	})
}

// survey reads every log of a broker.
func survey(ctx context.Context, logs *engine.Engine, broker int32) ([]replica, error) {
	for _, dir := range logs.Dirs() {
		if dir.Offline {
			return nil, fmt.Errorf("%s cannot be read: mend it, or leave it out and lose its partitions", dir.Path)
		}
	}
	if damaged := logs.Damaged(); len(damaged) > 0 {
		return nil, fmt.Errorf("the logs %v are damaged: run 'millrace log repair' on them first", damaged)
	}
	var replicas []replica
	for _, log := range logs.Logs() {
		r := replica{
			broker: broker, topic: log.Partition().Topic, index: log.Partition().Index, dir: log.Dir(),
			topicID: log.TopicID(), leaderEpoch: -1, dataEpoch: -1, end: log.Bounds().End, producerID: -1,
		}
		if epoch, ok := log.LatestEpoch(); ok {
			r.leaderEpoch = epoch
		}
		for _, producer := range log.Producers() { // their batches may have expired
			r.producerID = max(r.producerID, producer.ID)
		}
		if err := scan(ctx, log, r.note); err != nil {
			return nil, fmt.Errorf("reading %v: %w", log.Partition(), err)
		}
		replicas = append(replicas, r)
	}
	return replicas, nil
}

func (r *replica) note(b batch.Batch) error {
	r.dataEpoch = b.LeaderEpoch()
	r.leaderEpoch = max(r.leaderEpoch, r.dataEpoch)
	r.producerID = max(r.producerID, b.ProducerID())
	if r.topic != coordrecord.TransactionsTopic {
		return nil
	}
	// A transactional id keeps its producer id, whether or not it has written.
	for record, err := range b.Records(maxDecompressedBytes) {
		if err != nil {
			return err
		}
		if txn, err := coordrecord.DecodeTxn(record.Value); err == nil { // not a tombstone
			r.producerID = max(r.producerID, txn.ProducerID)
		}
	}
	return nil
}

func scan(ctx context.Context, log *engine.Log, visit func(batch.Batch) error) error {
	var found engine.Range
	defer found.Release()
	for offset := log.Bounds().Start; offset < log.Bounds().End && ctx.Err() == nil; {
		options := engine.ReadOptions{MaxBytes: scanBytes, AtLeastOne: true, Isolation: engine.ReadToEnd}
		if err := log.Read(offset, options, &found); err != nil || found.Len() == 0 {
			return err
		}
		for b, err := range found.Batches() {
			if err != nil {
				return fmt.Errorf("at offset %d: %w; run 'millrace log repair' on it first", offset, err)
			}
			if err := visit(b); err != nil {
				return err
			}
			offset = b.LastOffset() + 1
		}
	}
	return ctx.Err()
}
