package admin

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// spellings finds topics whose names differ in a way that something cannot tell apart.
type spellings struct {
	simplify func(name string) string
	reason   string
	owners   map[string]string // by simplified name; nil until the first check
}

// dotSpellings are the same to Kafka's metrics.
func dotSpellings() spellings {
	simplify := func(name string) string { return strings.ReplaceAll(name, ".", "_") }
	return spellings{simplify: simplify, reason: "dots and underscores count as the same"}
}

func caseSpellings() spellings {
	return spellings{simplify: strings.ToLower, reason: "the broker's disk ignores case"}
}

// claim refuses a name that collides with a topic's, or with one that was claimed before.
func (s *spellings) claim(name string, cluster *metadata.Cache) error {
	if s.owners == nil {
		s.owners = map[string]string{}
		for _, topic := range cluster.Topics() {
			s.owners[s.simplify(topic.Name)] = topic.Name
		}
	}
	if other, taken := s.owners[s.simplify(name)]; taken && other != name {
		return errcode.New(kerr.InvalidTopicException, "%s collides with the topic %s: %s", name, other, s.reason)
	}
	s.owners[s.simplify(name)] = name
	return nil
}
