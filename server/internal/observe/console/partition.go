package console

import (
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment"
)

const (
	// maxBlocks is how many boxes the picture of a log has room for.
	maxBlocks       = 60
	readersPerPage  = 10
	segmentsPerPage = 20
)

type partitionPage struct {
	partitionRow
	Topic           string           `json:"topic"`
	Blocks          []block          `json:"blocks"`
	Segments        list[segmentRow] `json:"segments"`
	Readers         list[reader]     `json:"readers"`
	GroupsElsewhere bool             `json:"groupsElsewhere"`
}

// extent is a stretch of a log: the offsets from Base up to End.
type extent struct {
	Base  int64 `json:"base"`
	End   int64 `json:"end"`
	Bytes int64 `json:"bytes"`
}

type segmentRow struct {
	extent
	File       string `json:"file"`
	Active     bool   `json:"active"`
	AgeSeconds *int64 `json:"ageSeconds"`
}

// block is neighbouring segments that are drawn as one.
type block struct {
	extent
	Segments int `json:"segments"`
}

// reader is a group that reads a partition.
type reader struct {
	groupName
	Committed *int64 `json:"committed"` // nil if it never has
	Lag       int64  `json:"lag"`
}

func (v view) partition(r *http.Request) (partitionPage, error) {
	topic := r.FormValue("topic")
	index, err := strconv.ParseInt(r.FormValue("index"), 10, 32)
	p := v.Metadata.Partition(kafka.Partition{Topic: topic, Index: int32(index)})
	if err != nil || p == nil || !v.caller.SeesTopic(topic) {
		return partitionPage{}, notFoundError("There is no such partition.")
	}
	data := partitionPage{partitionRow: partitionRow{placement: v.placementOf(topic, p)}, Topic: topic, GroupsElsewhere: v.groupsElsewhere()}
	log := v.logOf(topic, p)
	if log == nil {
		return data, nil
	}
	starts := log.Replica().SegmentStarts()
	if len(starts) == 0 {
		return data, nil
	}
	data.Log = stateOf(log)
	segments := segmentRows(starts, data.Log.End, time.Now())
	data.Blocks = blocksOf(segments)
	slices.Reverse(segments)
	data.Segments = pageOf(segments, r.FormValue("page"), segmentsPerPage)
	data.Readers = pageOf(v.readersOf(log.Partition(), data.Log), r.FormValue("readers"), readersPerPage)
	return data, nil
}

func segmentRows(starts []engine.SegmentStart, logEnd int64, now time.Time) []segmentRow {
	rows := make([]segmentRow, len(starts))
	for i, s := range starts {
		rows[i] = segmentRow{
			extent: extent{Base: s.Offset, End: max(logEnd, s.Offset), Bytes: s.Size},
			File:   filepath.Base(segment.Path("", s.Offset, segment.LogSuffix)), Active: i == len(starts)-1,
		}
		if !rows[i].Active {
			rows[i].End = starts[i+1].Offset
		}
		if s.ModifiedMs > 0 {
			rows[i].AgeSeconds = new((now.UnixMilli() - s.ModifiedMs) / 1000)
		}
	}
	return rows
}

// blocksOf joins as few segments as it must. The active one stays apart.
func blocksOf(segments []segmentRow) (blocks []block) {
	active := len(segments) - 1
	each := max(1, (active+maxBlocks-2)/(maxBlocks-1))
	for _, run := range append(slices.Collect(slices.Chunk(segments[:active], each)), segments[active:]) {
		joined := block{extent: extent{Base: run[0].Base, End: run[len(run)-1].End}, Segments: len(run)}
		for _, s := range run {
			joined.Bytes += s.Bytes
		}
		blocks = append(blocks, joined)
	}
	return blocks
}

// readersOf measures lag against the copy that is drawn, so that the figures agree with the picture.
func (v view) readersOf(p kafka.Partition, log *logState) (readers []reader) {
	listings, _ := v.listGroups(func(string) bool { return true })
	for _, listing := range listings {
		offset, reads, err := v.Groups.PositionIn(listing.ID, p)
		if err != nil || !reads { // with an error, the group has just moved
			continue
		}
		row := reader{groupName: nameOf(listing.ID), Committed: known(offset)}
		if row.Committed == nil {
			offset = log.Start
		}
		row.Lag = max(0, log.HighWatermark-offset)
		readers = append(readers, row)
	}
	return readers
}
