package scrub

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// badBlock is a disk that cannot read the third block of any file.
type badBlock struct{ vfs.FS }

type badBlockFile struct{ vfs.File }

func (d badBlock) Open(path string, flag int) (vfs.File, error) {
	f, err := d.FS.Open(path, flag)
	return badBlockFile{f}, err
}

func (f badBlockFile) ReadAt(p []byte, position int64) (int, error) {
	if position < 3*vfs.BlockSize && position+int64(len(p)) > 2*vfs.BlockSize {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(p, position)
}

func TestABadBlockCostsOnlyTheBatchesInIt(t *testing.T) {
	var data []byte
	for offset := range int64(20) {
		var builder batch.Builder
		builder.Add(1, nil, make([]byte, 930)) // The batch has 1000 bytes.
		b := builder.Build()
		b.SetBaseOffset(offset)
		data = slices.Concat(data, b)
	}
	disk := memfs.New()
	if err := vfs.WriteFile(disk, "/0.log", data); err != nil {
		t.Fatal(err)
	}
	found, err := Check(t.Context(), badBlock{disk}, Target{File: salvage.File{Path: "/0.log", Size: int64(len(data)), Limit: 20, End: 20}})
	if got := fmt.Sprint(found.Holes); err != nil || !strings.HasPrefix(got, "[{8 13 8000 13000 input/output error}]") {
		t.Fatalf("got %s and %v", got, err)
	}
}
