package logdir

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// ErrMalformed means that a side file cannot be understood.
var ErrMalformed = errors.New("malformed file")

// Offsets is the content of a checkpoint file.
type Offsets map[kafka.Partition]int64

// Encode returns the file's bytes, in a stable order.
func (o Offsets) Encode() []byte {
	data := AppendHeader(nil, len(o))
	for _, p := range slices.SortedFunc(maps.Keys(o), kafka.Partition.Compare) {
		data = append(append(data, p.Topic...), ' ')
		data = append(strconv.AppendInt(data, int64(p.Index), 10), ' ')
		data = append(strconv.AppendInt(data, o[p], 10), '\n')
	}
	return data
}

// DecodeOffsets reads a checkpoint file. An empty file has no entries.
func DecodeOffsets(data []byte) (Offsets, error) {
	offsets := Offsets{}
	err := DecodeTable(data, 3, func(fields []string) bool {
		index, indexErr := strconv.ParseInt(fields[1], 10, 32)
		offset, offsetErr := strconv.ParseInt(fields[2], 10, 64)
		p := kafka.Partition{Topic: fields[0], Index: int32(index)}
		offsets[p] = offset
		return indexErr == nil && offsetErr == nil && p.Valid() && offset >= 0
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// AppendHeader starts a file in the format that all checkpoints share: a version, a count, and a line per entry.
func AppendHeader(data []byte, entries int) []byte { return fmt.Appendf(data, "0\n%d\n", entries) }

// DecodeTable reads that format, and shows each entry's fields to accept.
func DecodeTable(data []byte, columns int, accept func(fields []string) bool) error {
	line, declared := 0, 0
	for text := range strings.Lines(withoutBOM(data)) {
		fields := strings.Fields(text)
		if len(fields) == 0 {
			continue
		}
		var ok bool
		line++
		switch line {
		case 1:
			ok = len(fields) == 1 && fields[0] == "0"
		case 2:
			var err error
			declared, err = strconv.Atoi(fields[0])
			ok = len(fields) == 1 && err == nil
		default:
			ok = len(fields) == columns && accept(fields)
		}
		if !ok {
			return fmt.Errorf("%w: line %d is %.60q", ErrMalformed, line, text)
		}
	}
	if line > 0 && (line == 1 || line-2 != declared) {
		return fmt.Errorf("%w: it has %d entries, not the number it declares", ErrMalformed, max(line-2, 0))
	}
	return nil
}

func withoutBOM(data []byte) string { return strings.TrimPrefix(string(data), "\ufeff") }
