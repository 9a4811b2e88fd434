package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Time shows milliseconds since 1970 in UTC, or a dash if there is no time.
func Time(ms int64) string {
	if ms < 0 {
		return "-"
	}
	return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z")
}

// ParseTime returns milliseconds since 1970. A time without a zone is in UTC.
func ParseTime(text string) (int64, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t.UnixMilli(), nil
		}
	}
	ms, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("want a time like 2025-03-01T12:00:00Z or 2025-03-01, or milliseconds since 1970")
	}
	return ms, nil
}

// Bytes shows a size with a binary unit.
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprint(n, " B")
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// Count shows a number with its noun.
func Count[T int | int32 | int64](n T, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// Broker shows a leader's or controller's id, which is negative if there is none.
func Broker(id int32) string {
	if id < 0 {
		return "none"
	}
	return strconv.Itoa(int(id))
}

// IDs shows brokers or partitions as 1,2,3.
func IDs(ids []int32) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ",")
}

// Known shows a number, or a dash if it is not known.
func Known(n *int64) string {
	if n == nil {
		return "-"
	}
	return strconv.FormatInt(*n, 10)
}
