package resume

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// Recovery's work is counted in bytes. It checks several GiB a second from memory, and about one from a disk.
const (
	// LogBudget is the work at which a log is due a point, whatever the others have.
	LogBudget = 64 << 20
	// TotalBudget is the work that all logs together may leave.
	TotalBudget = 192 << 20
	// minWork takes about as long as opening a log does. A point for less would slow down appends and not speed up a start.
	minWork = 512 << 10
	// batchWork is what a batch costs beside its bytes.
	batchWork = 512
	// minWorkPerPointByte keeps a log with very many producers from writing more points than records.
	minWorkPerPointByte = 16
)

// Work returns what it takes to check some batches.
func Work(bytes, batches int64) int64 { return bytes + batches*batchWork }

// Backlog is the work that a crash would leave recovery in one log. It is safe for concurrent use.
type Backlog struct {
	work       atomic.Int64
	pointBytes atomic.Int64 // The size of the last point.
}

// Work returns the backlog.
func (b *Backlog) Work() int64 { return b.work.Load() }

// Add changes the backlog.
func (b *Backlog) Add(work int64) { b.work.Add(work) }

// Due returns the logs that should get a point now, the most urgent first, if together they have a budget.
func Due[Log any](logs []Log, backlog func(Log) *Backlog, budget int64) (due []Log) {
	type candidate struct {
		log  Log
		work int64
	}
	var candidates []candidate
	var total int64
	for _, l := range logs {
		b := backlog(l)
		if work := b.Work(); work >= max(minWork, minWorkPerPointByte*b.pointBytes.Load()) {
			candidates = append(candidates, candidate{l, work})
			total += work
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.work, a.work) })
	for _, c := range candidates {
		if c.work < LogBudget && total <= budget {
			break
		}
		due = append(due, c.log)
		total -= c.work
	}
	return due
}
