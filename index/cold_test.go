package index

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// coldDisk notes the pages of mappings that are loaded, and fails a test that takes any other.
type coldDisk struct {
	vfs.FS
	t      *testing.T
	loaded map[int64]bool // By page.
}

type coldFile struct {
	vfs.File
	disk *coldDisk
}

type coldRegion struct {
	vfs.Region
	disk *coldDisk
}

func (d *coldDisk) Open(path string, flag int) (vfs.File, error) {
	f, err := d.FS.Open(path, flag)
	return coldFile{f, d}, err
}

func (f coldFile) Map(position, length int64) (vfs.Region, error) {
	r, err := f.File.Map(position, length)
	return coldRegion{r, f.disk}, err
}

func (r coldRegion) Load(position, length int64) error {
	for page := position / 4096; page*4096 < position+length; page++ {
		r.disk.loaded[page] = true
	}
	return nil
}

func (r coldRegion) Slice(position, length int64) []byte {
	for page := position / 4096; page*4096 < position+length; page++ {
		if !r.disk.loaded[page] {
			r.disk.t.Fatalf("page %d would be read by a page fault", page)
		}
	}
	return r.Region.Slice(position, length)
}

func TestALookUpLoadsThePagesThatItTouchesAndFewOthers(t *testing.T) {
	const entries = 1 << 18 // 512 pages.
	disk := &coldDisk{FS: memfs.New(), t: t, loaded: map[int64]bool{}}
	x := NewOffsets(vfs.NewCache(disk, 1, 1), "/index", 0)
	for i := int64(1); i <= entries; i++ {
		x.Add(OffsetEntry{Offset: i, Position: 10 * i})
	}
	check(t, true)(true, x.Seal())
	check(t, OffsetEntry{Offset: 123_456, Position: 1_234_560})(x.Floor(123_456))
	after, _, err := x.After(1_234_561)
	check(t, OffsetEntry{Offset: 123_457, Position: 1_234_570})(after, err)
	if len(disk.loaded) > 12 {
		t.Errorf("%d pages were loaded", len(disk.loaded))
	}
}
