package logdir

import (
	"fmt"
	"os"

	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	// smallText is how much of a file is read before its header must account for more.
	smallText = 64 << 10
	// maxLine is above a topic's longest name with a few numbers.
	maxLine = 512
	// maxText is above a checkpoint of half a million partitions with such names.
	maxText = 256 << 20
)

// ReadText returns a checkpoint or another small file of text. Of one that is longer than
// its header allows it returns only the start, which is enough to find it malformed.
func ReadText(fsys vfs.FS, path string) (data []byte, err error) {
	err = vfs.With(fsys, path, os.O_RDONLY, func(f vfs.File) error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		data = make([]byte, min(info.Size, smallText))
		if _, err := f.ReadAt(data, 0); err != nil || info.Size <= smallText {
			return err
		}
		var version, entries int64
		_, headerErr := fmt.Sscan(withoutBOM(data), &version, &entries)
		if headerErr == nil && info.Size <= maxText && info.Size/maxLine <= entries {
			data = make([]byte, info.Size)
			_, err = f.ReadAt(data, 0)
		}
		return err
	})
	return data, err
}
