package repair

import (
	"path/filepath"
	"testing"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestTrimMakesRoomForWhatOnlyTheJournalHas(t *testing.T) {
	const segmentBytes = 4 << 10
	config, dir := engine.DefaultConfig(), t.TempDir()
	config.Durable, config.SegmentAge, config.Retention, config.SegmentBytes = true, engine.Forever, -1, segmentBytes
	e := must(engine.Open(t.Context(), engine.Options{Dirs: []string{dir}, Config: func(string) engine.Config { return config }}))
	defer func() { check(e.Close()) }()
	w := &writer{log: must(e.Create(orders, engine.TopicID{1})), sequences: map[int64]int32{}}
	for w.log.Size() < 3*segmentBytes+segmentBytes/2 {
		w.add(1, batch.None)
		check(w.log.Sync(w.log.Bounds().End))
	}
	segments, end := w.log.Replica().SegmentStarts(), w.log.Bounds().End
	last := segments[len(segments)-1]

	// A power cut takes the end of the last segment, and then the disk is filled.
	files := contents(dir)
	name := segment.Path(orders.String(), last.Offset, segment.LogSuffix)
	files[name] = files[name][:last.Size/2]
	disk := inMemory(files)
	disk.SetCapacity(1 << 30)
	disk.SetCapacity(1<<30 - must(disk.Space("/data")).UsableBytes)
	var opts Options
	vfs.Choose(&opts, disk)

	if _, err := TrimBefore(memPartition, end+1, opts); err == nil {
		t.Fatal("an offset beyond the end was accepted")
	}
	got := must(TrimBefore(memPartition, last.Offset, opts))
	if got.Start != last.Offset || got.End != end || *got.Dropped != (Span{First: 0, Last: last.Offset - 1}) {
		t.Errorf("got %+v, want offsets %d to %d left", got, last.Offset, end)
	}
	if size := must(disk.Stat(filepath.Join("/data", name))).Size; size != last.Size {
		t.Errorf("the last segment has %d bytes, want %d", size, last.Size)
	}
}
