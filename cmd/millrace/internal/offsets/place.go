package offsets

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// PlaceHelp explains a [Place] in a command's help.
const PlaceHelp = `A place is start, end, an offset such as 1200, a count before each partition's end such as -10, a time such as
2025-03-01T12:00:00Z or 2025-03-01 (UTC unless it has a zone), or an age such as 15m, 2h or 7d.`

// Place is a flag for somewhere in each partition. The zero value is the start.
type Place struct {
	text   string
	kind   kind
	number int64
}

type kind int

const (
	atStart   kind = iota
	atOffset       // number is the offset
	beforeEnd      // number counts offsets
	atTime         // number is milliseconds since 1970
)

// AddFlag gives cmd a flag that sets p.
func (p *Place) AddFlag(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Var(p, name, usage)
	cli.Suggest(cmd, name, "start", "end")
}

func (p *Place) String() string { return p.text }

// Type names the value in help.
func (*Place) Type() string { return "place" }

// Set reads what [PlaceHelp] describes, and Kafka's words for the two ends.
func (p *Place) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	number, numberErr := strconv.ParseInt(text, 10, 64)
	age, isAge := parseAge(text)
	switch ms, timeErr := cli.ParseTime(text); {
	case text == "start", text == "beginning", text == "earliest":
		*p = Place{text, atStart, 0}
	case text == "end", text == "latest":
		*p = Place{text, beforeEnd, 0}
	case numberErr == nil && text[0] == '-':
		*p = Place{text, beforeEnd, -max(number, -math.MaxInt64)}
	case numberErr == nil && text[0] != '+':
		*p = Place{text, atOffset, number}
	case isAge:
		*p = Place{text, atTime, max(0, time.Now().Add(-age).UnixMilli())}
	case timeErr == nil && numberErr != nil:
		*p = Place{text, atTime, max(0, ms)} // below 0 it would mean something else to the broker
	default:
		return errors.New("use start, end, an offset, a count before the end such as -10, a time such as 2025-03-01T12:00:00Z, or an age such as 15m")
	}
	return nil
}

func parseAge(text string) (time.Duration, bool) {
	text = strings.TrimPrefix(text, "-")
	if days, ok := strings.CutSuffix(text, "d"); ok {
		count, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(count) * 24 * time.Hour, err == nil
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age > 0 && text[0] != '+'
}

// Resolve returns the offset of p in each of the ranges, which q has given. A place beyond either end becomes that end.
func (p Place) Resolve(
	ctx context.Context, c *client.Client, q Query, ranges map[kafka.Partition]Range,
) (map[kafka.Partition]int64, error) {
	var byTime map[kafka.Partition]int64
	if p.kind == atTime {
		var err error
		if byTime, err = q.list(ctx, c, p.number); err != nil {
			return nil, err
		}
	}
	resolved := make(map[kafka.Partition]int64)
	for partition, r := range ranges {
		offset := p.number
		switch p.kind {
		case atStart, atOffset:
		case beforeEnd:
			offset = r.End - p.number
		case atTime:
			offset = byTime[partition]
			if offset < 0 { // nothing is as new as that
				offset = r.End
			}
		}
		resolved[partition] = r.Clamp(offset)
	}
	return resolved, nil
}

// CountsFromEnd reports whether p is the end, or some offsets before it.
func (p Place) CountsFromEnd() bool { return p.kind == beforeEnd }

// Clamp returns the offset within r that is nearest to the given one.
func (r Range) Clamp(offset int64) int64 { return min(max(offset, r.Start), r.End) }

// WarnIfOutside says so if p is an offset that a partition lacks.
func (p Place) WarnIfOutside(cmd *cobra.Command, ranges map[kafka.Partition]Range) {
	for _, partition := range Sorted(ranges) {
		if r := ranges[partition]; p.kind == atOffset && r.Clamp(p.number) != p.number {
			cli.Notef(cmd, "warning: %v runs from %d to %d, so %d stands for %d", partition, r.Start, r.End, p.number, r.Clamp(p.number))
		}
	}
}
