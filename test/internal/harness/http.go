package harness

import "regexp"

var httpOrigin = regexp.MustCompile(`url=(http://\S+)`)

// HTTPOrigin returns the URL of a running Millrace broker's HTTP listener, as its log last told it.
func (b *Broker) HTTPOrigin() string {
	b.tb.Helper()
	told := httpOrigin.FindAllStringSubmatch(b.Log(), -1)
	if len(told) == 0 {
		b.tb.Fatal("the broker has not opened an HTTP listener")
	}
	return told[len(told)-1][1]
}
