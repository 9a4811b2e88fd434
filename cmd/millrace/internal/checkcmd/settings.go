package checkcmd

import (
	"errors"

	"github.com/millrace-broker/millrace/internal/config"
)

var noteLevels = map[config.NoteKind]severity{config.Surprising: levelWarning, config.Unknown: levelUnknown, config.Ignored: levelIgnored}

func (c *checker) reportSettings() {
	for _, err := range c.review.Refused {
		refusal := finding{Level: levelRefused, Subject: c.subject, Message: err.Error()}
		if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
			refusal.Keys = []string{invalid.Key}
		}
		c.findings = append(c.findings, refusal)
	}
	for _, note := range c.review.Notes {
		c.findings = append(c.findings, finding{noteLevels[note.Kind], c.subject, note.Text, note.Keys})
	}
	switch {
	case c.review.Refused != nil:
	case c.settings.Embedded():
		c.addf(levelOK, "for a broker that stands alone, without ZooKeeper")
	default:
		c.addf(levelOK, "for a broker in a cluster")
	}
}
