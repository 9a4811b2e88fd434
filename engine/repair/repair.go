// Package repair examines and mends logs while no broker is using them. It works
// on a log directory, one partition or one file, written by Millrace or by Kafka.
//
// [List], [Dump], [Verify] and [CheckJournal] only read. [Repair], [TrimBefore],
// [TrimFrom] and [ApplyJournal] hold the directory's lock, as a broker would.
//
// After a crash the directory's journal may have records that the segments lack.
// Whatever changes a log first applies all of it. List, Verify and dry runs see
// the logs as they will be then, and Dump shows the files as they are.
//
// Repair keeps every intact batch at its offset. What it cuts it first saves
// beside the segment, and an empty batch takes the place of the lost offsets, so
// that they are never reused and consumers step over them. A file is either
// replaced whole or changed in a way that the next run completes: any operation
// may be killed, or lose power, and be run again. A partition that has lost records
// is marked, and its broker copies it again if another replica is in sync.
//
// Partitions are handled in parallel, each in memory that does not grow with its size.
// Records that only the journal has are held in memory.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// ErrInUse means that a broker, or another repair, holds the log directory.
var ErrInUse = errors.New("in use")

// ErrWouldLose means that a partition was left as it is, because of Options.RefuseLoss.
var ErrWouldLose = errors.New("a repair would lose records")

// Options adjust an operation. The zero value is fine.
type Options struct {
	// DryRun reports what would change, and changes nothing.
	DryRun bool
	// RefuseLoss has Repair pass over a partition that cannot be mended without losing records.
	RefuseLoss bool
	// Progress, if set, is told how many bytes have been read, by one goroutine at a time.
	Progress func(doneBytes, totalBytes int64)

	fsChoice
	fs vfs.FS // the real one, except in tests
}

// fsChoice lets a simulation supply the disk.
type fsChoice = vfs.Choice

func (o Options) fileSystem() vfs.FS {
	return cmp.Or[vfs.FS](o.fs, vfs.Chosen(o.fsChoice), vfs.OwnerKeeping{})
}

// Span is a range of offsets, both ends included.
type Span = kafka.Span

// Finding is damage to a file or, if Damage is false, something worth knowing.
type Finding struct {
	File     string `json:"file"`
	Damage   bool   `json:"damage"`
	Position *int64 `json:"position,omitempty"` // in bytes
	Offsets  *Span  `json:"offsets,omitempty"`
	// Lost means that the records at Offsets are beyond repair. Where compaction
	// had been at work, some of those offsets may have held none.
	Lost bool `json:"lost,omitempty"`
	// Journal means that the directory's journal is to be applied. The records at Offsets, if any, are only there.
	Journal bool   `json:"journal,omitempty"`
	Problem string `json:"problem"`
	// Remedy is what Repair does about it, and SavedAs where it keeps the old bytes.
	Remedy   string `json:"remedy,omitempty"`
	SavedAs  string `json:"savedAs,omitempty"`
	Repaired bool   `json:"repaired,omitempty"`
}

// Report is the outcome of [Verify] or [Repair].
type Report struct {
	Partitions int   `json:"partitions"`
	Segments   int   `json:"segments"`
	Batches    int64 `json:"batches"`
	Bytes      int64 `json:"bytes"`
	// Findings are in order of partition, and within one in the order of the log.
	Findings []Finding `json:"findings"`
}

// Verify checks every batch under path, and each side file against the batches.
// Damage is not an error but a finding; so is a partition that cannot be read.
func Verify(ctx context.Context, path string, opts Options) (Report, error) {
	t, err := resolve(opts.fileSystem(), path)
	if err != nil {
		return Report{}, err
	}
	t.dir.live = t.held()
	j, err := t.previewJournal()
	if err != nil {
		j.Findings = []Finding{{File: t.dir.path, Damage: true, Problem: "its journal cannot be read: " + err.Error()}}
	}
	return t.examine(ctx, opts, false, t.concerning(j.Findings))
}

// Repair mends what [Verify] finds. A partition that cannot be mended does not
// hold up the others; the report is valid beside an error, and marks what was done.
func Repair(ctx context.Context, path string, opts Options) (report Report, err error) {
	err = exclusively(path, opts, func(t *target) error {
		if t.file != "" && !kindOf(t.file).ofLogDir() {
			return fmt.Errorf("the files of a partition depend on each other: repair the whole of %s", t.partitions[0])
		}
		j, err := t.applyJournal(opts)
		if err == nil {
			report, err = t.examine(ctx, opts, true, j.Findings)
		}
		return err
	})
	return report, err
}

func (t *target) examine(ctx context.Context, opts Options, mend bool, ofJournal []Finding) (Report, error) {
	var top plan
	if t.dir.live {
		top.note(t.dir.path, "a broker is using this directory, so files may change while they are checked")
	}
	if t.wholeDir || kindOf(t.file) == offsetCheckpoint {
		checked := t.dir.check(t.fs, t.file)
		top.findings, top.steps = append(top.findings, checked.findings...), checked.steps
	}
	if mend && !opts.DryRun {
		top.carryOut()
	}

	meter := &meter{report: opts.Progress}
	surveys := make([]*survey, len(t.partitions))
	for i, path := range t.partitions {
		surveys[i] = t.newSurvey(path, meter)
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, s := range surveys {
		group.Go(func() error {
			s.run(ctx)
			if mend {
				s.mend(opts)
			}
			return ctx.Err()
		})
	}
	errs := []error{group.Wait(), top.err}

	report := Report{Partitions: len(surveys), Findings: append([]Finding{}, slices.Concat(ofJournal, top.findings)...)}
	for _, s := range surveys {
		report.Segments += len(s.files)
		report.Batches += s.batches
		report.Bytes += s.bytes
		report.Findings = append(report.Findings, s.findings...)
		if mend {
			errs = append(errs, s.err)
		}
	}
	return report, errors.Join(errs...)
}
