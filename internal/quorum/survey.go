package quorum

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/config"
)

// Sighting is a voter's report, or why there is none.
type Sighting struct {
	Address string
	Report  Report
	Err     error
}

// Survey has a sighting for each address at which a voter is expected.
type Survey []Sighting

// Addresses returns those of voters.
func Addresses(voters []config.Voter) []string {
	addresses := make([]string, len(voters))
	for i, v := range voters {
		addresses[i] = v.Address
	}
	return addresses
}

// Survey asks the voters at some addresses, and then the others that those know of. The first keep their order.
func (d *Dialer) Survey(ctx context.Context, addresses []string) Survey {
	var survey Survey
	ask := func(addresses []string) {
		asked := len(survey)
		for _, address := range addresses {
			if !slices.ContainsFunc(survey, func(s Sighting) bool { return s.Address == address }) {
				survey = append(survey, Sighting{Address: address})
			}
		}
		var asking sync.WaitGroup
		for i := asked; i < len(survey); i++ {
			asking.Go(func() {
				answer, err := d.Call(ctx, survey[i].Address, Call{Verb: Describe})
				survey[i].Report, survey[i].Err = answer.Report, err
			})
		}
		asking.Wait()
	}
	ask(addresses)
	ask(survey.memberAddresses())
	return survey
}

// best returns the sighting that knows most: the newest leader's, or else that of the copy that is furthest on.
func (s Survey) best() (best Sighting) {
	for _, seen := range s {
		r, b := seen.Report, best.Report
		if (r.State == Leader) != (b.State == Leader) {
			if r.State == Leader {
				best = seen
			}
		} else if r.Term > b.Term || r.Term == b.Term && r.Applied > b.Applied {
			best = seen
		}
	}
	return best
}

func (s Survey) memberAddresses() (addresses []string) {
	members := s.best().Report.Members
	for _, m := range members[:min(len(members), 2*config.MaxVoters)] {
		addresses = append(addresses, m.Address)
	}
	return addresses
}

// Leader returns the leader's sighting, if one has answered.
func (s Survey) Leader() (Sighting, bool) {
	best := s.best()
	return best, best.Report.State == Leader
}

// Err returns why voters have not answered.
func (s Survey) Err() error {
	var errs []error
	for _, seen := range s {
		errs = append(errs, seen.Err)
	}
	return errors.Join(errs...)
}

// Answered reports whether any voter has.
func (s Survey) Answered() bool {
	return slices.ContainsFunc(s, func(seen Sighting) bool { return seen.Err == nil })
}

// HasMembers reports whether any voter that has answered runs on a copy.
func (s Survey) HasMembers() bool { return len(s.best().Report.Members) > 0 }
