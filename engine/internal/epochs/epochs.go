// Package epochs is a log's history of leaders (KIP-101): at which offset each
// leader epoch began. It does no I/O and no locking.
package epochs

import (
	"fmt"
	"slices"
	"sort"
	"strconv"

	"github.com/millrace-broker/millrace/internal/logdir"
)

// None stands for an epoch or an offset that is not known.
const None = -1

// Entry says that Epoch began at Start.
type Entry struct {
	Epoch int32
	Start int64
}

// History lists entries in rising order. Its methods report whether they changed it.
// Its methods overwrite no entry, so a copy of the slice stays as it was.
type History []Entry

// Encode returns the bytes of leader-epoch-checkpoint.
func (h History) Encode() []byte {
	data := logdir.AppendHeader(nil, len(h))
	for _, e := range h {
		data = fmt.Appendf(data, "%d %d\n", e.Epoch, e.Start)
	}
	return data
}

// Decode reads leader-epoch-checkpoint. Entries out of order make it malformed.
func Decode(data []byte) (History, error) {
	var h History
	err := logdir.DecodeTable(data, 2, func(fields []string) bool {
		epoch, epochErr := strconv.ParseInt(fields[0], 10, 32)
		start, startErr := strconv.ParseInt(fields[1], 10, 64)
		ordered := int32(epoch) > h.Latest() && start >= 0 && (len(h) == 0 || start >= h[len(h)-1].Start)
		h = append(h, Entry{Epoch: int32(epoch), Start: start})
		return epochErr == nil && startErr == nil && ordered
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Latest returns the newest epoch, or None.
func (h History) Latest() int32 {
	if len(h) == 0 {
		return None
	}
	return h[len(h)-1].Epoch
}

// Assign records that epoch is in force at offset. Entries that contradict it give way.
func (h *History) Assign(epoch int32, offset int64) bool {
	if epoch < 0 || epoch == h.Latest() && (*h)[len(*h)-1].Start <= offset {
		return false
	}
	keep := sort.Search(len(*h), func(i int) bool { return (*h)[i].Epoch >= epoch || (*h)[i].Start >= offset })
	if keep < len(*h) && (*h)[keep].Epoch == epoch {
		offset = min(offset, (*h)[keep].Start)
	}
	if keep < len(*h) {
		*h = slices.Clip((*h)[:keep])
	}
	*h = append(*h, Entry{Epoch: epoch, Start: offset})
	return true
}

// End returns the newest epoch that is not above the given one, and the offset
// at which it ended. For an epoch above the latest both are None.
func (h History) End(epoch int32, logEnd int64) (found int32, end int64) {
	next := sort.Search(len(h), func(i int) bool { return h[i].Epoch > epoch })
	switch {
	case epoch == None || epoch > h.Latest() || len(h) == 0:
		return None, None
	case next == len(h):
		return epoch, logEnd
	case next == 0:
		return epoch, h[0].Start
	}
	return h[next-1].Epoch, h[next].Start
}

// At returns the epoch in force at offset, or None.
func (h History) At(offset int64) int32 { return h[:h.countUpTo(offset)].Latest() }

func (h History) countUpTo(offset int64) int {
	return sort.Search(len(h), func(i int) bool { return h[i].Start > offset })
}

// TrimEnd drops the epochs that begin at or after offset.
func (h *History) TrimEnd(offset int64) bool {
	keep := h.countUpTo(offset - 1)
	if keep == len(*h) {
		return false
	}
	*h = slices.Clip((*h)[:keep])
	return true
}

// TrimStart makes the history begin no earlier than offset.
func (h *History) TrimStart(offset int64) bool {
	if len(*h) == 0 || (*h)[0].Start >= offset {
		return false
	}
	*h = slices.Clone((*h)[h.countUpTo(offset)-1:])
	(*h)[0].Start = offset
	return true
}
