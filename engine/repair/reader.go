package repair

import (
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

const (
	// none stands for an offset or a position that is not known.
	none = -1
	// noLimit is above every offset, and leaves room to add a batch's span to one.
	noLimit = math.MaxInt64 - 1<<33
)

// problemOf describes the fault of a piece that is damage.
func problemOf(p *salvage.Piece) string {
	return fmt.Sprintf("%v (%s)", p.Fault, plural(p.Size, "byte"))
}

// read calls visit for each piece of a file until it returns an error.
func read(fsys vfs.FS, file segmentFile, visit func(*salvage.Piece) error) error {
	return readFrom(fsys, file, 0, none, visit)
}

// readBatches is read without the damage.
func readBatches(fsys vfs.FS, file segmentFile, visit func(position int64, b batch.Batch) error) error {
	return read(fsys, file, func(p *salvage.Piece) error {
		if p.Batch == nil {
			return nil
		}
		return visit(p.Position, p.Batch)
	})
}

// readFrom is read, starting with the batch at a position. Epoch is the leader epoch in force there, or none.
func readFrom(fsys vfs.FS, file segmentFile, position int64, epoch int32, visit func(*salvage.Piece) error) error {
	return vfs.With(fsys, file.path, os.O_RDONLY, func(f vfs.File) (err error) {
		r := salvage.NewReader(f, file.known(), position, epoch)
		defer r.Release()
		var p salvage.Piece
		for r.More() && err == nil {
			if err = r.Read(&p); err == nil {
				err = visit(&p)
			}
		}
		if errors.Is(err, errStop) {
			return nil
		}
		return err
	})
}

// errStop ends a read early, and successfully.
var errStop = errors.New("stop reading")
