package recordcmd

import (
	"maps"
	"sync"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
)

// positions track the next offset of each partition, to tell when --exit has reached the end offsets read at the start.
type positions struct {
	ranges map[int32]offsets.Range
	starts map[int32]int64 // by --from
	// needsConfirming means that an assignment may be only a step, so that joining lasts until confirm.
	needsConfirming bool

	// mu guards the fields below, which a group changes from its own goroutine.
	mu      sync.Mutex
	next    map[int32]int64 // of the partitions that are ours; unknown until a group's offset has been read
	joining bool
}

const unknown = -1

func (p *positions) begin(starts map[kafka.Partition]int64, ranges map[kafka.Partition]offsets.Range, inGroup bool) {
	p.ranges, p.starts, p.next = make(map[int32]offsets.Range), make(map[int32]int64), make(map[int32]int64)
	p.joining = inGroup
	for partition, start := range starts {
		p.ranges[partition.Index], p.starts[partition.Index] = ranges[partition], start
		if !inGroup {
			p.next[partition.Index] = start
		}
	}
}

func (p *positions) assign(indexes []int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.joining = p.needsConfirming
	for _, index := range indexes {
		p.next[index] = unknown
	}
}

// confirm ends the joining, if the partitions that are ours are those that we are to have.
func (p *positions) confirm(target map[int32]struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.joining = !maps.EqualFunc(p.next, target, func(int64, struct{}) bool { return true })
}

func (p *positions) revoke(indexes []int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.joining = true
	for _, index := range indexes {
		delete(p.next, index)
	}
}

func (p *positions) resume(index int32, offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next[index] = max(offset, p.ranges[index].Start)
}

// resumeUncommitted returns where a partition begins for a group that has no offset in it.
func (p *positions) resumeUncommitted(index int32) int64 {
	p.resume(index, p.starts[index])
	return p.starts[index]
}

// advance moves past an offset, and reports whether the offset is below the partition's end.
func (p *positions) advance(index int32, offset int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ours := p.next[index]; ours {
		p.next[index] = offset + 1
	}
	return offset < p.ranges[index].End
}

// at returns a partition's next offset, or unknown.
func (p *positions) at(index int32) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if offset, ours := p.next[index]; ours {
		return offset
	}
	return unknown
}

// unfinished returns the next offsets of the partitions that have not come to their end.
func (p *positions) unfinished() (next map[int32]int64, joining bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next = make(map[int32]int64)
	for index, offset := range p.next {
		if offset < p.ranges[index].End {
			next[index] = offset
		}
	}
	return next, p.joining
}

func (p *positions) atEnd() bool {
	next, joining := p.unfinished()
	return len(next) == 0 && !joining
}
