package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Forever is the value of a time too long for a [time.Duration], such as Kafka's "never", 9223372036854775807 ms.
// Adding to it overflows.
const Forever = time.Duration(math.MaxInt64)

// wireType is a setting's type as DescribeConfigs numbers it.
type wireType int8

const (
	typeBoolean wireType = iota + 1
	typeString
	typeInt
	typeShort
	typeLong
	typeDouble
	typeList
	typeClass
	typePassword
)

// kind is a type together with its range.
type kind[T any] struct {
	wireType wireType
	unit     time.Duration
	// accepts completes "use ..." for errors and the manual. It is a function to keep formatting out of start-up.
	accepts func() string
	// parse takes trimmed text. Its errors never quote the text, which may have come from a store of secrets.
	parse func(text string) (T, error)
}

// errNotAccepted is a parse error to which a kind's accepts has nothing to add.
var errNotAccepted = errors.New("not accepted")

const (
	maxInt  = math.MaxInt32
	minInt  = math.MinInt32
	maxLong = math.MaxInt64
	minLong = math.MinInt64

	// Defaults that mean "no limit".
	maxIntText  = "2147483647"
	maxLongText = "9223372036854775807"
)

func whole[T int | int64](t wireType, low, high int64) kind[T] {
	return kind[T]{
		wireType: t,
		accepts:  func() string { return "a whole number" + rangeText(low, high) },
		parse: func(text string) (T, error) {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil || n < low || n > high {
				return 0, errNotAccepted
			}
			return T(n), nil
		},
	}
}

func rangeText(low, high int64) string {
	switch {
	case low == minLong:
		return ""
	case low == minInt:
		return fmt.Sprintf(" up to %d", high)
	case high == maxLong:
		return fmt.Sprintf(" from %d up", low)
	}
	return fmt.Sprintf(" from %d to %d", low, high)
}

func intFrom(low int64) kind[int]          { return whole[int](typeInt, low, maxInt) }
func intBetween(low, high int64) kind[int] { return whole[int](typeInt, low, high) }
func shortFrom(low int64) kind[int]        { return whole[int](typeShort, low, math.MaxInt16) }
func longFrom(low int64) kind[int64]       { return whole[int64](typeLong, low, maxLong) }

func intMillisFrom(low int64) kind[time.Duration] { return intMillisBetween(low, maxInt) }

func intMillisBetween(low, high int64) kind[time.Duration] {
	return span(typeInt, time.Millisecond, "milliseconds", low, high)
}

func millisFrom(low int64) kind[time.Duration] {
	return span(typeLong, time.Millisecond, "milliseconds", low, maxLong)
}

func secondsFrom(low int64) kind[time.Duration] {
	return span(typeLong, time.Second, "seconds", low, maxLong)
}

func minutesFrom(low int64) kind[time.Duration] {
	return span(typeInt, time.Minute, "minutes", low, maxInt)
}

func hoursFrom(low int64) kind[time.Duration] { return span(typeInt, time.Hour, "hours", low, maxInt) }

// span is a time given as a count of units. Every negative count becomes -1 ms, Kafka's "no limit".
func span(t wireType, unit time.Duration, unitName string, low, high int64) kind[time.Duration] {
	count := whole[int64](t, low, high)
	return kind[time.Duration]{
		wireType: t,
		unit:     unit,
		accepts:  func() string { return "a whole number of " + unitName + rangeText(low, high) },
		parse: func(text string) (time.Duration, error) {
			n, err := count.parse(text)
			switch {
			case n < 0:
				return -time.Millisecond, err
			case n > int64(Forever/unit):
				return Forever, err
			}
			return time.Duration(n) * unit, err
		},
	}
}

// nonZero takes zero out of a range.
func nonZero[T int | time.Duration](k kind[T]) kind[T] {
	return kind[T]{
		wireType: k.wireType,
		unit:     k.unit,
		accepts:  func() string { return k.accepts() + ", other than 0" },
		parse: func(text string) (T, error) {
			n, err := k.parse(text)
			if n == 0 {
				return 0, errNotAccepted
			}
			return n, err
		},
	}
}

func decimal(accepts string, low, high float64) kind[float64] {
	return kind[float64]{wireType: typeDouble, accepts: says(accepts), parse: func(text string) (float64, error) {
		f, err := strconv.ParseFloat(text, 64)
		// Java reads no underscores, and Kafka brokers must be able to read what we accept for a topic.
		if err != nil || math.IsNaN(f) || f < low || f > high || strings.Contains(text, "_") {
			return 0, errNotAccepted
		}
		return f, nil
	}}
}

var (
	ratio = decimal("a number from 0 to 1, such as 0.5", 0, 1)

	boolean = kind[bool]{wireType: typeBoolean, accepts: says("true or false"), parse: func(text string) (bool, error) {
		word, err := pick(text, "true", "false")
		return word == "true", err
	}}

	anyText = textual("any text", func(text string) (string, error) { return text, nil })
)

// password is text that is never shown.
var password = kind[string]{wireType: typePassword, accepts: says("any text"), parse: anyText.parse}

// textual is a kind that Kafka describes as a string, whatever it is parsed into.
func textual[T any](accepts string, parse func(string) (T, error)) kind[T] {
	return kind[T]{wireType: typeString, accepts: says(accepts), parse: parse}
}

func oneOf(words ...string) kind[string] {
	return kind[string]{
		wireType: typeString,
		accepts:  func() string { return "one of " + strings.Join(words, ", ") },
		parse:    func(text string) (string, error) { return pick(text, words...) },
	}
}

func listOf(words ...string) kind[[]string] {
	return kind[[]string]{
		wireType: typeList,
		accepts:  func() string { return "a comma-separated list out of " + strings.Join(words, ", ") },
		parse: func(text string) ([]string, error) {
			return parseEach(text, func(item string) (string, error) { return pick(item, words...) })
		},
	}
}

// pick returns the word that text spells in any letter case.
func pick(text string, words ...string) (string, error) {
	if i := slices.IndexFunc(words, func(w string) bool { return strings.EqualFold(w, text) }); i >= 0 {
		return words[i], nil
	}
	return "", errNotAccepted
}

// splitList returns the trimmed, non-empty items of a comma-separated list.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseEach[T any](text string, parse func(item string) (T, error)) ([]T, error) {
	var values []T
	for i, item := range splitList(text) {
		value, err := parse(item)
		switch {
		case errors.Is(err, errNotAccepted):
			return nil, err
		case err != nil:
			return nil, fmt.Errorf("entry %d %w", i+1, err)
		}
		values = append(values, value)
	}
	return values, nil
}

func says(text string) func() string { return func() string { return text } }
