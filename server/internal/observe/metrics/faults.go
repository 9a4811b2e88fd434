package metrics

import "github.com/millrace-broker/millrace/internal/health"

// writeFaults names no topic or directory, so that the alerts fire for any scraper.
func writeFaults(p *page, report health.Report) {
	f := p.gauge("millrace_faults", "Faults of this broker's logs and directories, which `millrace cluster health` lists.")
	for _, kind := range health.Kinds {
		f.add(label("kind", string(kind)), int64(report.Counts[kind]))
	}
}
