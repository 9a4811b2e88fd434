package segment

import (
	"fmt"
	"path/filepath"
	"strconv"
)

// The kinds of file that make up a segment.
const (
	LogSuffix         = ".log"
	OffsetIndexSuffix = ".index"
	TimeIndexSuffix   = ".timeindex"
	AbortIndexSuffix  = ".txnindex"
)

const offsetDigits = 20

// Path returns the name of the file in dir that belongs to an offset.
func Path(dir string, offset int64, suffix string) string {
	return fmt.Sprintf("%s%c%0*d%s", dir, filepath.Separator, offsetDigits, offset, suffix)
}

// ParseName splits a file name into its offset and all that follows it, such as ".log.swap".
func ParseName(name string) (offset int64, suffix string, ok bool) {
	if len(name) <= offsetDigits || name[offsetDigits] != '.' {
		return 0, "", false
	}
	n, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	return int64(n), name[offsetDigits:], err == nil
}
