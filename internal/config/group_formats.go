package config

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	offsetReset = textual("latest, earliest, or by_duration: and an ISO 8601 duration such as P1DT12H", parseOffsetReset)

	assignors = kind[[]string]{
		wireType: typeList,
		accepts:  says("a comma-separated list out of uniform, range, and the names of Kafka's classes for these"),
		parse:    parseAssignors,
	}
)

func parseAssignors(text string) ([]string, error) {
	names, err := parseEach(text, func(item string) (string, error) {
		if class, isKafkas := strings.CutPrefix(item, "org.apache.kafka.coordinator.group.assignor."); isKafkas {
			item = strings.TrimSuffix(class, "Assignor")
		}
		return pick(item, "uniform", "range")
	})
	if len(names) == 0 {
		return nil, errNotAccepted
	}
	return names, err
}

// isoDuration matches days, hours, minutes and seconds, as Java's Duration takes no weeks, months or years.
var isoDuration = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:[.,]\d{0,9})?)S)?)?$`)
})

// oldestAge keeps a time that far back after 1970. An earlier timestamp is negative, and those have other meanings.
const oldestAge = 50 * 365 * 24 * time.Hour

func parseOffsetReset(text string) (OffsetReset, error) {
	if text == "latest" || text == "earliest" {
		return OffsetReset{Earliest: text == "earliest"}, nil
	}
	duration, byDuration := strings.CutPrefix(text, "by_duration:")
	parts := isoDuration().FindStringSubmatch(duration)
	if !byDuration || parts == nil || strings.ContainsAny(duration[len(duration)-1:], "PpTt") {
		return OffsetReset{}, errNotAccepted
	}
	var age float64
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.ParseFloat(strings.Replace(parts[i+1], ",", ".", 1), 64) // 0 if absent, infinite if huge
		age += count * float64(unit)
	}
	if age > float64(oldestAge) {
		return OffsetReset{Earliest: true}, nil
	}
	return OffsetReset{Age: time.Duration(age)}, nil
}
