// Package check finds out whether a broker would start, and changes nothing while it does: it takes no lock, makes
// no directory and writes no znode. The rules are start-up's own; this package puts them to use without stopping
// at the first that is broken.
package check

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/preflight"
)

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Skipped Level = "skipped"
	Ignored Level = "ignored"
	Unknown Level = "unknown"
	Warning Level = "warning"
	Broken  Level = "broken"  // the broker would start, and a part of it would not work
	Refused Level = "refused" // the broker would not start
)

// Finding is one result of a check.
type Finding struct {
	Level   Level    `json:"level"`
	Subject string   `json:"subject"`
	Message string   `json:"message"`
	Keys    []string `json:"keys,omitempty"` // the settings that are refused, unknown or ignored
}

// Options say how far a check may reach beyond this machine.
type Options struct {
	Offline bool
	Timeout time.Duration // for ZooKeeper, and again for names
}

type checker struct {
	Options
	review   *config.Review
	findings []Finding
	subject  string

	// Each step leaves these for the later ones.
	settings *config.Broker      // with the stored ones, once they have been read
	running  bool                // a broker holds a log directory
	identity *preflight.Identity // nil if the directories do not agree
	brokerID int32
}

// Run returns the findings on a broker's settings, directories, metadata, listeners and their security, in this order.
func Run(ctx context.Context, from config.Sources, options Options) []Finding {
	review := config.Examine(from)
	c := &checker{Options: options, review: review, settings: review.Settings, brokerID: metaprops.NoBroker, subject: "settings"}
	c.reportSettings()
	for _, step := range []struct {
		subject string
		needs   []config.Subject
		run     func(context.Context)
	}{
		{"data", []config.Subject{config.DirectoryKeys}, c.checkData},
		{"metadata", []config.Subject{config.DirectoryKeys, config.ZooKeeperKeys}, c.checkMetadata},
		{"listeners", []config.Subject{config.ListenerKeys}, c.checkListeners},
		{"security", []config.Subject{config.ListenerKeys, config.LoginKeys}, c.checkSecurity},
	} {
		if c.subject = step.subject; !review.Holds(step.needs...) {
			c.addf(Skipped, "it depends on settings that are refused")
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, c.Timeout)
		step.run(ctx)
		cancel()
	}
	return c.findings
}

func (c *checker) addf(level Level, format string, args ...any) {
	c.findings = append(c.findings, Finding{Level: level, Subject: c.subject, Message: fmt.Sprintf(format, args...)})
}

// passes records each error that is not nil as a refusal, and reports whether there was none.
func (c *checker) passes(errs ...error) bool {
	before := len(c.findings)
	for _, err := range errs {
		if err != nil {
			c.addf(Refused, "%v", err)
		}
	}
	return len(c.findings) == before
}
