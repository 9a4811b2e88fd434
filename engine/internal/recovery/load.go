// Package recovery loads one log from its directory. After a crash it completes or undoes what was
// interrupted, checks what was not known to be synced, cuts a torn tail, and rebuilds what derives from
// the batches. It keeps whatever it cuts, and serves a log around damage in a closed segment
// whose indexes and producers it need not derive. It gives up on a log whose synced data is damaged otherwise.
package recovery

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/local"
	"github.com/millrace-broker/millrace/engine/internal/resume"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
)

// Options say what is known of a log beforehand.
type Options struct {
	Marks Marks
	// StartVerified is set if a checksum has covered Marks.Start.
	StartVerified bool
	// Clean is set if the log was closed in order.
	Clean bool
	// Resumed is set if an interrupted recovery had finished with the log, which then ended at RecoveredEnd.
	Resumed      bool
	RecoveredEnd int64

	// OnlyCopy reports whether the log cannot be fetched again, and so is worth serving with offsets missing.
	OnlyCopy func() bool

	Compact            bool
	IndexIntervalBytes int64

	// Recovered counts the segments that are read batch by batch.
	Recovered *atomic.Int64
	// SaveProgress, if set, checkpoints marks every ProgressInterval of a long recovery.
	SaveProgress     func(Marks) error
	ProgressInterval time.Duration
}

// Result is what a log's files say. Its marks lie within the log.
type Result struct {
	Marks
	TopicID kafka.TopicID
	// Incomplete means that the log lacks records which other replicas may have.
	Incomplete bool
	// Short means that the log has a logdir.ShortFile.
	Short bool
	// Damage is what the log's note says. The segments have the holes that still fit them.
	Damage layout.DamageNote
}

// loader is the loading of one log, which nobody else can see yet.
type loader struct {
	local.Log
	ctx    context.Context
	opts   Options
	stored Marks // Options.Marks, as far as they are believed.
	result Result

	files *partitionFiles
	saved time.Time // When progress was last saved.
	// recoverFrom is where the log's files may be incomplete after a crash, as far as is known yet.
	recoverFrom int64
	// producersAt is the offset up to which the producer state is known.
	producersAt int64
	lastEpochs  map[*segment.Segment]int32 // Of the segments whose epochs are taken from the checkpoint.

	point       *resume.Point    // Nil unless the log has one.
	resumed     *segment.Segment // The one that is checked only from the point on, if any.
	checkedWork int64            // As resume.Work counts it.
}

// Load fills a log that has no segments yet, or fails and closes it. If [segments.IsDamage]
// holds for the error, the log is to be set aside, with the result's marks kept in the checkpoints.
func Load(ctx context.Context, log local.Log, opts Options) (Result, error) {
	r := &loader{
		Log: log, ctx: ctx, opts: opts, stored: opts.Marks,
		saved: time.Now(), producersAt: -1, lastEpochs: map[*segment.Segment]int32{},
	}
	err := r.load()
	if err == nil {
		r.result.Short = r.files.Short
		r.result.HighWatermark = max(min(r.stored.HighWatermark, r.end()), r.result.Start)
		return r.result, nil
	}
	log.Close()
	if segments.IsDamage(err) && !opts.Clean {
		// Without a .recover file, the next clean stop would make the unrecovered segments look sound.
		err = cmp.Or(r.writeRecoverFile(r.recoverFrom), err)
	}
	return Result{Marks: r.stored}, err
}

func (r *loader) load() (err error) {
	if r.files, err = r.tidy(); err != nil {
		return err
	}
	r.Producers.Snapshots.Add(r.files.Offsets(logdir.SnapshotSuffix)...)
	var list segments.List
	for _, base := range r.files.Offsets(segment.LogSuffix) {
		list = append(list, r.Segments.Segment(base, ""))
	}
	r.Segments.SetList(list)
	if r.files.Damaged {
		r.result.Damage = layout.ReadDamageNote(r.Segments.FS, r.Segments.Dir())
	}
	epochsRead, err := r.readSideFiles()
	if err != nil {
		return err
	}
	if err := r.readResumePoint(); err != nil {
		return err
	}
	if len(list) > 0 {
		// Loading adds a .recover file for a bad index, which says nothing of how the log was closed.
		clean := r.opts.Clean && len(r.files.Offsets(logdir.RecoverSuffix)) == 0
		if err := r.loadSegments(); err != nil {
			return err
		}
		if clean {
			r.overruleCheckpoints()
		}
	}
	if r.losesSynced(r.end()) {
		return r.endsEarly(r.Segments.Dir(), r.end())
	}
	if len(list) == 0 || r.end() < r.stored.Start {
		err = r.restartAtStart()
	} else if err = r.checkForLosses(); err == nil {
		err = r.restoreState(epochsRead)
	}
	if err != nil {
		return err
	}
	if err := r.settleResumePoint(); err != nil {
		return err
	}
	r.reconcileAbortFlags()
	return r.removeRecoverFiles()
}

// restartAtStart empties a log that ends below its start. All that is left of it had been deleted, unless the start
// is wrong. So the batches are erased only if it is known to be right.
func (r *loader) restartAtStart() error {
	if !r.opts.StartVerified {
		for _, s := range r.list() {
			if s.Size() == 0 {
				continue
			}
			kept, err := r.keepSegment(s)
			if err != nil {
				return err
			}
			r.Logger.Error("cutting a segment of a log that ends below its checkpointed start; "+
				"if its records were not deleted, that checkpoint is wrong", "start", r.stored.Start, "end", r.end(), "kept", kept)
		}
	}
	r.result.Start, r.point = r.stored.Start, nil
	return r.RestartAt(r.stored.Start)
}

func (r *loader) list() segments.List { return r.Segments.List() }

// end holds once the segments are loaded.
func (r *loader) end() int64 {
	if len(r.list()) == 0 {
		return 0
	}
	return r.list().Last().End()
}
