package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// Progress draws a bar on standard error, if that is a terminal. Failing to draw it is no reason to stop.
type Progress struct {
	// Label stands before the bar. It may be changed between updates.
	Label string

	stderr io.Writer
	bar    *progressbar.ProgressBar
}

// NewProgress returns a bar that has the command's name as its label, and is not drawn yet.
func NewProgress(cmd *cobra.Command) *Progress {
	return &Progress{Label: cmd.Name(), stderr: cmd.ErrOrStderr()}
}

// Update draws the bar. The total may change.
func (p *Progress) Update(doneBytes, totalBytes int64) {
	if totalBytes <= 0 || p.bar == nil && !IsTerminal(p.stderr) {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(totalBytes, progressbar.OptionSetWriter(p.stderr), progressbar.OptionSetDescription(p.Label),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	if totalBytes > p.bar.GetMax64() {
		p.bar.ChangeMax64(totalBytes)
	}
	// A bar that is full is never drawn again.
	_ = p.bar.Set64(min(int64(float64(doneBytes)/float64(totalBytes)*float64(p.bar.GetMax64())), p.bar.GetMax64()-1))
	p.bar.Describe(p.Label) // last, because redraws are throttled and the new figures must get theirs
}

// Clear takes the bar off the screen, until the next update.
func (p *Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}
