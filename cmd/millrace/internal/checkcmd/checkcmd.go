// Package checkcmd is "millrace check", which says whether a broker would start. It takes no lock, makes no directory
// and writes no znode. It applies the same rules as start-up, but goes on after one that fails.
package checkcmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/preflight"
)

// New returns "millrace check".
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [server.properties]",
		Short: "Say whether a broker would start, and change nothing",
		Long: `Say whether a broker would start with these settings and log directories, and which settings
it would ignore or refuse. The settings come from where "millrace serve" takes them.

Nothing is locked, created or written, so this is safe beside a running Kafka. Run it as the
broker's user, and with the broker's environment. The records are not read: "millrace log verify" does that.

The exit status is 1 if anything is refused, or is broken so that a part of the broker would not work.`,
		Example: `  millrace check /etc/kafka/server.properties
  millrace check server.properties --offline --override log.dirs=/mnt/copy
  millrace check server.properties --json`,
	}
	var options checkOptions
	sources, out := cli.AddBrokerSettings(cmd), cli.NewOutput(cmd)
	cmd.Flags().BoolVar(&options.offline, "offline", false, "ask neither ZooKeeper, the quorum nor DNS")
	cmd.Flags().DurationVar(&options.timeout, "timeout", 5*time.Second, "how long to wait for ZooKeeper or the quorum, and for DNS")
	cmd.RunE = func(*cobra.Command, []string) error {
		if options.timeout <= 0 {
			return cli.Usagef("--timeout %v: use a time above zero, such as 10s", options.timeout)
		}
		return report(out, runChecks(cmd.Context(), *sources, options))
	}
	return cmd
}

func report(out *cli.Output, findings []finding) error {
	counts := make(map[severity]int)
	for _, f := range findings {
		counts[f.Level]++
		err := out.Printf(f, "%-8s %-10s %s\n", f.Level, f.Subject, cli.Escape(f.Message))
		if err != nil {
			return err
		}
	}
	problems := cli.Count(counts[levelRefused]+counts[levelBroken], "problem", "problems")
	switch {
	case counts[levelRefused] > 0:
		return fmt.Errorf("the broker would not start: %s", problems)
	case counts[levelBroken] > 0:
		return fmt.Errorf("the broker would start, but not all of it would work: %s", problems)
	case out.JSON():
		return nil
	}
	verdict := "The broker would start."
	if counts[levelSkipped] > 0 {
		verdict = "The broker would start, as far as was checked."
	}
	return out.Printf(nil, "%s\n", verdict)
}

// severity is how much a finding matters.
type severity string

const (
	levelOK      severity = "ok"
	levelSkipped severity = "skipped"
	levelIgnored severity = "ignored"
	levelUnknown severity = "unknown"
	levelWarning severity = "warning"
	levelBroken  severity = "broken"  // the broker would start, and a part of it would not work
	levelRefused severity = "refused" // the broker would not start
)

// finding is one result of a check.
type finding struct {
	Level   severity `json:"level"`
	Subject string   `json:"subject"`
	Message string   `json:"message"`
	Keys    []string `json:"keys,omitempty"` // the settings that are refused, unknown or ignored
}

// checkOptions say how far a check may reach beyond this machine.
type checkOptions struct {
	offline bool
	timeout time.Duration // for ZooKeeper, and again for names
}

type checker struct {
	checkOptions
	review   *config.Review
	findings []finding
	subject  string

	// Each step leaves these for the later ones.
	settings *config.Broker      // with the stored ones, once they have been read
	running  bool                // a broker holds a log directory
	identity *preflight.Identity // nil if the directories do not agree
	brokerID int32
}

// runChecks returns the findings on a broker's settings, directories, metadata, listeners and their security, in this order.
func runChecks(ctx context.Context, from config.Sources, options checkOptions) []finding {
	review := config.Examine(from)
	c := &checker{checkOptions: options, review: review, settings: review.Settings, brokerID: metaprops.NoBroker, subject: "settings"}
	c.reportSettings()
	for _, step := range []struct {
		subject string
		needs   []config.Subject
		run     func(context.Context)
	}{
		{"data", []config.Subject{config.DirectoryKeys}, c.checkData},
		{"metadata", []config.Subject{config.DirectoryKeys, config.ZooKeeperKeys, config.QuorumKeys}, c.checkMetadata},
		{"listeners", []config.Subject{config.ListenerKeys}, c.checkListeners},
		{"security", []config.Subject{config.ListenerKeys, config.LoginKeys}, c.checkSecurity},
	} {
		c.subject = step.subject
		if !review.Holds(step.needs...) {
			c.addf(levelSkipped, "it depends on settings that are refused")
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, c.timeout)
		step.run(ctx)
		cancel()
	}
	return c.findings
}

func (c *checker) addf(level severity, format string, args ...any) {
	c.findings = append(c.findings, finding{Level: level, Subject: c.subject, Message: fmt.Sprintf(format, args...)})
}

// passes records each error that is not nil as a refusal, and reports whether there was none.
func (c *checker) passes(errs ...error) bool {
	before := len(c.findings)
	for _, err := range errs {
		if err != nil {
			c.addf(levelRefused, "%v", err)
		}
	}
	return len(c.findings) == before
}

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
	case !c.settings.IsBroker():
		c.addf(levelOK, "for a voter that is no broker")
	default:
		c.addf(levelOK, "for a broker in a cluster")
	}
}
