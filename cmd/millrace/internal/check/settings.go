package check

import (
	"errors"

	"github.com/millrace-broker/millrace/internal/config"
)

var noteLevels = map[config.NoteKind]Level{config.Surprising: Warning, config.Unknown: Unknown, config.Ignored: Ignored}

func (c *checker) reportSettings() {
	for _, err := range c.review.Refused {
		finding := Finding{Level: Refused, Subject: c.subject, Message: err.Error()}
		if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
			finding.Keys = []string{invalid.Key}
		}
		c.findings = append(c.findings, finding)
	}
	for _, note := range c.review.Notes {
		c.findings = append(c.findings, Finding{noteLevels[note.Kind], c.subject, note.Text, note.Keys})
	}
	switch {
	case c.review.Refused != nil:
	case c.settings.Embedded():
		c.addf(OK, "for a broker that stands alone, without ZooKeeper")
	default:
		c.addf(OK, "for a broker in a cluster")
	}
}
