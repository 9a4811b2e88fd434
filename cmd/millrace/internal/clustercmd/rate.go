package clustercmd

import (
	"errors"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// minRate catches a number that was meant as megabytes.
const minRate = 1000

// rate is a flag for bytes a second, or 0 for no limit.
type rate int64

func (*rate) Type() string { return "bytes" }

func (r *rate) String() string {
	if *r == 0 {
		return ""
	}
	return cli.Bytes(int64(*r))
}

func (r *rate) Set(text string) error {
	if strings.EqualFold(text, "none") {
		*r = 0
		return nil
	}
	bytes, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
	if err != nil || bytes < minRate || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("want a size of 1kB or more, like 50MB or 1GiB, or none")
	}
	*r = rate(bytes)
	return nil
}
