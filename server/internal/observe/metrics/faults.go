package metrics

import (
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/health"
)

// writeFaults names no topic or directory, so that the alerts fire for any scraper.
func writeFaults(p *page, report health.Report) {
	f := p.gauge("millrace_faults", "Faults of this broker's logs and directories, which `millrace cluster health` lists.")
	for _, kind := range health.Kinds {
		f.add(label("kind", string(kind)), int64(report.Counts[kind]))
	}
}

func writeScrubbing(p *page, s engine.ScrubStatus) {
	p.gauge("millrace_scrub_oldest_pass_age_seconds", "The longest that a log here has gone without a complete scrub.").
		is(int64(s.OldestPass.Seconds()))
	p.counter("millrace_scrub_damage_found_total", "Damaged stretches that have been found.").is(s.Found)
	p.counter("millrace_scrub_damage_mended_total", "Damaged stretches that have been replaced from another replica.").is(s.Mended)
}
