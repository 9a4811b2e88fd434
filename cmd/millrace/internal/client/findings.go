package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/health"
)

// NoAnswer is the fault of a broker that could not be asked for its faults.
const NoAnswer health.Kind = "no-answer"

// NotVoting is the fault of a voter, as a broker sees it.
const NotVoting health.Kind = "not-voting"

// Finding is a fault, and the broker that has it.
type Finding struct {
	Broker int32 `json:"broker"`
	health.Fault
}

func (f Finding) String() string {
	if f.Dir == "" && f.Partition == nil {
		return fmt.Sprintf("broker %d: %s: %s", f.Broker, f.Kind, f.Cause)
	}
	return fmt.Sprintf("broker %d: %s", f.Broker, f.Fault)
}

// Findings are the faults of several brokers.
type Findings struct {
	Faults []Finding `json:"faults"`
	// Unlisted counts those that their brokers left out, to keep their answers short.
	Unlisted int `json:"unlistedFaults"`
}

// NewFindings returns an empty list, which is not null in JSON.
func NewFindings() Findings { return Findings{Faults: []Finding{}} }

// Add takes in what a broker said, or that it said nothing.
func (f *Findings) Add(answer HealthAnswer) {
	if answer.Err != nil {
		cause := answer.Err.Error()
		if errors.Is(answer.Err, context.DeadlineExceeded) {
			cause = "it is registered, and did not answer in time"
		}
		f.addSilent(answer.Broker, cause, "ask its /healthz, read its log, and check that its advertised address is reachable from here")
	}
	for _, fault := range answer.Faults {
		f.Faults = append(f.Faults, Finding{answer.Broker, fault})
	}
	f.Unlisted += answer.Unlisted()
}

// AddDown notes a broker that has replicas and is not registered.
func (f *Findings) AddDown(broker int32) {
	f.addSilent(broker, "it has replicas, and is down",
		fmt.Sprintf("start it or, if it is gone for good, run `millrace cluster drain %d`", broker))
}

// AddQuorum notes each voter that does not vote, as one broker sees it.
func (f *Findings) AddQuorum(broker int32, seen health.Quorum) {
	next := "start that node or read its log; if it is gone for good, run `millrace quorum remove`"
	if seen.Leader < 0 {
		next = "bring most voters back, as no metadata can change until then; if they are lost, see `millrace quorum recover`"
	}
	for _, trouble := range seen.Trouble {
		f.Faults = append(f.Faults, Finding{broker, health.Fault{Kind: NotVoting, Cause: trouble, Next: next}})
	}
}

func (f *Findings) addSilent(broker int32, cause, next string) {
	f.Faults = append(f.Faults, Finding{broker, health.Fault{Kind: NoAnswer, Cause: cause, Next: next}})
}

// Total counts the faults, listed or not.
func (f *Findings) Total() int { return len(f.Faults) + f.Unlisted }

// Print writes each fault with its next step and then an empty line, or nothing if there are none.
func (f *Findings) Print(w io.Writer) {
	for _, finding := range f.Faults {
		fmt.Fprintf(w, "%s\n  next: %s\n", cli.Escape(finding.String()), cli.Escape(finding.Next))
	}
	if f.Unlisted > 0 {
		fmt.Fprintf(w, "And %d more.\n", f.Unlisted)
	}
	if f.Total() > 0 {
		fmt.Fprintln(w)
	}
}
