package config

import "strings"

// brokerSuggestion returns the end of a message about an unknown broker key: the key that was probably meant, or "".
func brokerSuggestion(key string) string {
	if d := topicTable.byKey[key]; d != nil && d.fallback != nil {
		return "; that is a topic setting, and the broker's is " + d.fallback.key
	}
	known := brokerTable.keys()
	for _, r := range refusals {
		known = append(known, r.keys...)
	}
	for _, group := range ignoredGroups {
		known = append(known, group.keys...)
	}
	return didYouMean(key, known)
}

// topicSuggestion is [brokerSuggestion] for a topic key.
func topicSuggestion(key string) string {
	for _, d := range topicTable.all {
		for parent := d.fallback; parent != nil; parent = parent.fallback {
			if parent.key == key {
				return "; that is a broker setting, and the topic's is " + d.key
			}
		}
	}
	return didYouMean(strings.ToLower(key), topicTable.keys())
}

func (t *table) keys() []string {
	keys := make([]string, len(t.all))
	for i, d := range t.all {
		keys[i] = d.key
	}
	return keys
}

// didYouMean names the nearest known key, unless more than a third of the key would have to change.
func didYouMean(key string, known []string) string {
	if len(key) > maxShownBytes {
		return ""
	}
	suggestion, best := "", max(len(key)/3, 2)+1
	for _, candidate := range known {
		if gap := len(candidate) - len(key); max(gap, -gap) >= best || strings.HasSuffix(candidate, "*") {
			continue
		}
		if distance := editDistance(key, candidate); distance < best {
			suggestion, best = "; did you mean "+candidate+"?", distance
		}
	}
	return suggestion
}

// editDistance counts the insertions, deletions and replacements of bytes that turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// UnknownBrokerKey returns a warning if a broker would store key without knowing it, and otherwise "".
func UnknownBrokerKey(key string) string {
	if definitionOf(key) != nil || isKnown(key) {
		return ""
	}
	return printable(key) + " is not a broker setting of Kafka 3.9 or Millrace" + brokerSuggestion(key)
}
