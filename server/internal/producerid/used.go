package producerid

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/segment/batch"
)

const maxDecompressedBytes = 128 << 20

// The store may be older than the logs, as after an import or a restored backup. An id
// that it gave out again would have its batches taken for retries, and dropped.

// SkipUsed moves the store's next block above the ids in the logs. It is called before the broker registers.
//
// Transactional ids keep their producer ids whether or not they have written. Reading their
// logs can take long, so that is left to rest, which the caller must run. Next waits for it.
func (s *Source) SkipUsed(ctx context.Context, logs *engine.Engine) (rest func(context.Context), err error) {
	if err := s.skipWriters(ctx, logs); err != nil {
		return nil, fmt.Errorf("skip the producer ids that have been used: %w", err)
	}
	held := <-s.block
	return func(ctx context.Context) {
		s.skipTransactional(ctx, logs)
		s.block <- held
	}, nil
}

func (s *Source) skipWriters(ctx context.Context, logs *engine.Engine) error {
	block, _, err := znode.ReadProducerIDBlock(ctx, s.opts.Store)
	if errors.Is(err, znode.ErrMalformed) {
		return nil // no id is given out at all, and whoever asks for one logs why
	} else if err != nil {
		return err
	}
	if err := s.skipSinceExport(ctx, block); err != nil {
		return err
	}
	used := znode.NewUsedProducerIDs(block)
	for _, log := range logs.Logs() {
		for _, producer := range log.Replica().Producers() {
			used.Add(producer.ID)
		}
	}
	return s.skip(ctx, block, used)
}

// skipSinceExport covers the ids that only the logs of brokers which start later can show.
func (s *Source) skipSinceExport(ctx context.Context, block znode.ProducerIDBlock) error {
	_, imported, err := s.opts.Store.Exists(ctx, znode.ImportedPath)
	if err != nil || !imported {
		return err
	}
	if _, err := znode.ReserveProducerIDs(ctx, s.opts.Store, s.opts.BrokerID, block.Last); err != nil {
		return err
	}
	return store.DeleteTree(ctx, s.opts.Store, znode.ImportedPath)
}

func (s *Source) skipTransactional(ctx context.Context, logs *engine.Engine) {
	for {
		err := s.trySkipTransactional(ctx, logs)
		if err == nil || errors.Is(err, znode.ErrMalformed) || ctx.Err() != nil {
			return
		}
		s.opts.Logger.Warn("cannot check the producer ids of transactional ids; retrying", "error", err)
		_ = sched.Sleep(ctx, patience) // the next round finds out
	}
}

func (s *Source) trySkipTransactional(ctx context.Context, logs *engine.Engine) error {
	block, _, err := znode.ReadProducerIDBlock(ctx, s.opts.Store)
	if err != nil {
		return err
	}
	used := znode.NewUsedProducerIDs(block)
	for _, log := range logs.Logs() {
		if log.Partition().Topic != coordrecord.TransactionsTopic {
			continue
		}
		// A log that is damaged, or is truncated or deleted meanwhile, must not keep every producer waiting.
		if err := addTransactional(ctx, log, used); err != nil && ctx.Err() == nil {
			s.opts.Logger.Warn("could not read all producer ids of a log", "partition", log.Partition(), "error", err)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.skip(ctx, block, used)
}

func addTransactional(ctx context.Context, log *engine.Log, used *znode.UsedProducerIDs) error {
	return log.Scan(ctx, func(b batch.Batch) error {
		for record, err := range b.Records(maxDecompressedBytes) {
			if err != nil {
				return err
			}
			if txn, err := coordrecord.DecodeTxn(record.Value); err == nil { // not a tombstone
				used.Add(txn.ProducerID)
			}
		}
		return nil
	})
}

func (s *Source) skip(ctx context.Context, block znode.ProducerIDBlock, used *znode.UsedProducerIDs) error {
	used.ReportForged(s.opts.Logger)
	if used.Highest() <= block.Last {
		return nil
	}
	next, err := znode.ReserveProducerIDs(ctx, s.opts.Store, s.opts.BrokerID, used.Highest())
	if err != nil {
		return err
	}
	s.opts.Logger.Warn("skipped producer ids: the metadata is older than the logs, or a client has made up its id",
		"recorded", block.Last, "used", used.Highest(), "next", next)
	return nil
}
