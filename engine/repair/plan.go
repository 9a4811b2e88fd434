package repair

import (
	"fmt"

	"github.com/millrace-broker/millrace/engine/internal/salvage"
)

// plan is what is wrong with one partition, or with the checkpoints, and the
// steps that put it right.
type plan struct {
	findings []Finding
	steps    []func() error
	err      error // why the steps were not taken, or not all
}

func (p *plan) damage(f Finding) {
	f.Damage = true
	p.findings = append(p.findings, f)
}

func (p *plan) note(file, format string, args ...any) {
	p.findings = append(p.findings, Finding{File: file, Problem: fmt.Sprintf(format, args...)})
}

func (p *plan) then(steps ...func() error) { p.steps = append(p.steps, steps...) }

func (p *plan) carryOut() {
	for _, step := range p.steps {
		if p.err == nil {
			p.err = step()
		}
	}
	for i, f := range p.findings {
		p.findings[i].Repaired = p.err == nil && f.Remedy != ""
	}
}

const missing = salvage.Missing

// toRebuild returns the finding for a bad index.
func toRebuild(fault *salvage.IndexFault) Finding {
	found := Finding{File: fault.Path, Problem: fault.Problem, Remedy: "rebuild it"}
	if fault.Position != none {
		found.Position = &fault.Position
	}
	if fault.First != none {
		found.Offsets = &Span{First: fault.First, Last: fault.Last}
	}
	return found
}
