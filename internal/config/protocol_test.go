package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAProtocolThatCannotBeHonouredIsRefusedWithTheStepToTake(t *testing.T) {
	for _, c := range []struct{ version, format, want string }{
		{"2.7", "2.7", "first raise this to 2.8 or later on every Kafka broker"},
		{"2.7-IV2", "2.7", "first raise this to 2.8"},
		{"0.10.2.1", "0.10.2", "first raise this to 2.8"},
		{"2.8-IV7", "2.8", "Kafka has no such version"},
		{"2.8", "0.10.2-IV0", "first remove it from every Kafka broker"},
		{"2.8.1", "0.11.0", "<nil>"},
		{"3.3-iv2", "0.10.2", "<nil>"},
	} {
		_, _, err := Load(Sources{Overrides: []string{"inter.broker.protocol.version=" + c.version, "log.message.format.version=" + c.format}})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("protocol %s, format %s: got %v, want %s", c.version, c.format, err, c.want)
		}
	}
}
