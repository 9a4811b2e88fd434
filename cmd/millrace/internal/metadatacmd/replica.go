package metadatacmd

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

const maxDecompressedBytes = 128 << 20

// replica is what one log says about its partition.
type replica struct {
	kafka.Partition
	broker      int32
	dir         string
	topicID     kafka.TopicID // zero if the log has none
	leaderEpoch int32         // the highest that it has heard of, or -1
	dataEpoch   int32         // of its last batch, or -1
	end         int64
	incomplete  bool
}

func (r *replica) logEnd() znode.LogEnd {
	return znode.LogEnd{DataEpoch: r.dataEpoch, Offset: r.end, Incomplete: r.incomplete}
}

// openLogs locks and loads a broker's directories. Under the engine's
// default settings nothing expires or is compacted meanwhile.
func openLogs(ctx context.Context, dirs []string, log *slog.Logger) (*engine.Engine, error) {
	options := engine.Options{
		Dirs:       dirs,
		Logger:     log,
		Replicated: true, // which leaves the high watermarks alone
	}
	vfs.Choose(&options, vfs.OwnerKeeping{})
	return engine.Open(ctx, options)
}

// readReplicas reads every log of a broker, and adds the producer ids that they mention to used.
func readReplicas(ctx context.Context, logs *engine.Engine, broker int32, used *znode.UsedProducerIDs) ([]replica, error) {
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
			Partition: log.Partition(), broker: broker, dir: log.Dir(),
			topicID: log.TopicID(), leaderEpoch: -1, dataEpoch: -1, end: log.Bounds().End, incomplete: log.Replica().Incomplete(),
		}
		if log.Bounds().Start == r.end { // retention may have emptied it
			r.dataEpoch = log.Replica().EpochAt(r.end)
		}
		if epoch, ok := log.Replica().LatestEpoch(); ok {
			r.leaderEpoch = epoch
		}
		for _, producer := range log.Replica().Producers() { // their batches may have expired
			used.Add(producer.ID)
		}
		if err := log.Scan(ctx, func(b batch.Batch) error { return r.addBatch(b, used) }); err != nil {
			return nil, fmt.Errorf("reading %v: %w; if it is damaged, run 'millrace log repair' on it first", log.Partition(), err)
		}
		replicas = append(replicas, r)
	}
	return replicas, nil
}

func (r *replica) addBatch(b batch.Batch, used *znode.UsedProducerIDs) error {
	r.dataEpoch = b.LeaderEpoch()
	r.leaderEpoch = max(r.leaderEpoch, r.dataEpoch)
	used.Add(b.ProducerID())
	if r.Topic != coordrecord.TransactionsTopic {
		return nil
	}
	// A transactional id keeps its producer id, whether or not it has written.
	for record, err := range b.Records(maxDecompressedBytes) {
		if err != nil {
			return err
		}
		if txn, err := coordrecord.DecodeTxn(record.Value); err == nil { // not a tombstone
			used.Add(txn.ProducerID)
		}
	}
	return nil
}
