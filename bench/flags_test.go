package bench

import (
	"errors"
	"flag"
	"slices"
	"strconv"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/millrace-broker/millrace/segment/batch"
)

var compressions = []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

// flagged is what the command line changes in the shapes of every benchmark.
var flagged = declareFlags(flag.CommandLine)

// changes each set one field of a shape.
type changes []func(*shape)

func declareFlags(flags *flag.FlagSet) *changes {
	c := new(changes)
	declare(c, flags, "record-size", "the `size` of a record's value, such as 100 or 1KiB", parseSize,
		func(s *shape) *int { return &s.recordBytes })
	declare(c, flags, "batch-size", "the `size` of a batch before compression; it has at least one record", parseSize,
		func(s *shape) *int { return &s.batchBytes })
	declare(c, flags, "partitions", "the `number` of partitions", parseCount,
		func(s *shape) *int { return &s.partitions })
	declare(c, flags, "connections", "the `number` of connections that share them out, or of writers in EngineGroupCommit", parseCount,
		func(s *shape) *int { return &s.connections })
	declare(c, flags, "codec", "the `codec`: none, gzip, snappy, lz4 or zstd", parseCodec,
		func(s *shape) *batch.Codec { return &s.codec })
	declare(c, flags, "durability", "the `mode`: disk waits for a sync, and replication does not", parseDurability,
		func(s *shape) *string { return &s.durability })
	return c
}

func declare[T any](c *changes, flags *flag.FlagSet, name, usage string, parse func(string) (T, error), field func(*shape) *T) {
	flags.Func(name, usage, func(text string) error {
		value, err := parse(text)
		*c = append(*c, func(s *shape) { *field(s) = value })
		return err
	})
}

func parseSize(text string) (int, error) {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes < 1 || bytes > 32*mib {
		return 0, errors.New("a size is from 1 to 32MiB")
	}
	return int(bytes), nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > 100_000 {
		return 0, errors.New("a number is from 1 to 100000")
	}
	return count, nil
}

func parseCodec(text string) (batch.Codec, error) {
	for _, codec := range append([]batch.Codec{batch.None}, compressions...) {
		if codec.String() == text {
			return codec, nil
		}
	}
	return 0, errors.New("the codecs are none, gzip, snappy, lz4 and zstd")
}

func parseDurability(text string) (string, error) {
	if text != disk && text != replication {
		return "", errors.New("the modes are disk and replication")
	}
	return text, nil
}

// applyTo returns the changed shapes, each once.
func (c changes) applyTo(shapes []shape) (changed []shape) {
	for _, s := range shapes {
		for _, change := range c {
			change(&s)
		}
		if !slices.Contains(changed, s) {
			changed = append(changed, s)
		}
	}
	return changed
}

// runShapes runs a benchmark's own shapes, as far as the flags leave them.
func runShapes(b *testing.B, shapes []shape, measure func(*testing.B, shape)) {
	b.Helper()
	for _, s := range flagged.applyTo(shapes) {
		b.Run(s.String(), func(b *testing.B) { measure(b, s) })
	}
}

// profiling reports whether a profile of this process is being taken.
func profiling() bool {
	return slices.ContainsFunc([]string{"cpuprofile", "memprofile", "blockprofile", "mutexprofile", "trace"},
		func(name string) bool { return flag.Lookup("test."+name).Value.String() != "" })
}

func TestFlagsNarrowTheShapes(t *testing.T) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	c := declareFlags(flags)
	must(t, flags.Parse([]string{
		"-record-size=200", "-batch-size=64KiB", "-partitions=12", "-connections=4", "-codec=zstd", "-durability=disk",
	}))
	const want = "durability=disk/record=200B/batch=64KiB/partitions=12/connections=4/codec=zstd"
	if got := c.applyTo(shapesOver(2, replication)); len(got) != 1 || got[0].String() != want {
		t.Errorf("got %v", got)
	}
	for name, bad := range map[string]string{"batch-size": "1TiB", "partitions": "0", "codec": "brotli", "durability": "fsync"} {
		if flags.Set(name, bad) == nil {
			t.Errorf("-%s takes %s", name, bad)
		}
	}
}
