package kafka

import (
	"errors"
	"strings"
	"testing"
)

func TestIDs(t *testing.T) {
	for range 1000 {
		id := NewTopicID()
		text := id.String()
		if parsed, err := ParseTopicID(text); err != nil || parsed != id || len(text) != 22 || text[0] == '-' {
			t.Fatalf("%x is %q, which parses as %x, %v", id, text, parsed, err)
		}
	}
}

func TestCheckTopic(t *testing.T) {
	for name, valid := range map[string]bool{
		"a.B_c-9": true, "...": true, strings.Repeat("a", 249): true,
		"": false, ".": false, "..": false, "a/b": false, "a b": false, "é": false, strings.Repeat("a", 250): false,
	} {
		if err := CheckTopic(name); (err == nil) != valid || err != nil && !errors.Is(err, ErrTopic) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func FuzzParseTopicID(f *testing.F) {
	f.Add(TopicID([16]byte{1, 255}).String())
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseTopicID(text); err == nil {
			if again, err := ParseTopicID(id.String()); err != nil || again != id {
				t.Fatalf("%x came back as %x, %v", id, again, err)
			}
		}
	})
}
