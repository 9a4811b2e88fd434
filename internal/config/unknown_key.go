package config

// UnknownBrokerKey returns a warning if a broker would store key without knowing it, and otherwise "".
func UnknownBrokerKey(key string) string {
	if definitionOf(key) != nil || isKnown(key) {
		return ""
	}
	return printable(key) + " is not a broker setting of Kafka 3.9 or Millrace" + brokerSuggestion(key)
}
