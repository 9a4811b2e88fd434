package voter

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	// The other voters are asked after a pause that doubles between these.
	firstSurveyPause, longestSurveyPause = 20 * time.Millisecond, 250 * time.Millisecond
	// suspectPatience is how long the others get to show a leader, before a suspect copy is tried again.
	suspectPatience = 3 * time.Second
	// joinAttempts outlast the changes that others, who join at the same time, make to the list of members.
	joinAttempts = 20
)

// enter makes a member of a node that has no copy, or a suspect one. It waits for as long as that takes.
// fault is why the copy has failed in this process, if it has.
func (v *Voter) enter(fault error) (*member, error) {
	hasCopy, err := v.dir.HasCopy()
	if err != nil {
		return nil, err
	}
	standing := quorum.Report{State: quorum.Starting}
	if !hasCopy {
		standing = quorum.Report{State: quorum.Empty, HasLogs: v.options.HasLogs}
		if standing.Seed, err = v.dir.SeedRank(); err != nil {
			return nil, err
		}
	}
	v.stand(standing)
	began, lastLogged := time.Now(), time.Now()
	var tellOutside sync.Once
	for pause := firstSurveyPause; ; pause = min(2*pause, longestSurveyPause) {
		var m *member
		report, survey := standing, v.survey()
		switch leader, led := survey.Leader(); {
		case led:
			if m, err = v.join(leader); quorum.IsFinal(err) {
				report.State = quorum.Outside
			} else if m != nil && standing.Seed != nil {
				v.log.Warn("this voter has joined a quorum that another has founded, so the metadata that a command left here is not used",
					"seed", v.dir.SeedDir())
			}
		case hasCopy && (len(survey) == 0 || time.Since(began) > suspectPatience):
			if fault != nil {
				return nil, fault
			}
			return v.open(nil)
		case hasCopy:
			err = errors.New("its copy may be damaged, and no other voter leads")
		default:
			if report.Listed, err = v.mayFound(survey, standing, time.Since(began)); err == nil {
				return v.found(report.Listed, standing.Seed != nil)
			}
		}
		if m != nil || errors.Is(err, errHalted) || errors.Is(err, errRemoved) {
			return m, err
		}
		report.Waiting = err.Error()
		v.stand(report)
		switch {
		case report.State == quorum.Outside: // which may be meant to last, as for the further pods of a StatefulSet
			tellOutside.Do(func() { v.log.Info("this node does not vote", "reason", err) })
			pause = quorum.ReportInterval
		case time.Since(lastLogged) > quorum.PresenceTime:
			v.log.Warn("this node is not a member of the quorum yet", "reason", err)
			lastLogged = time.Now()
		}
		if err := sched.Sleep(v.alive, pause); err != nil {
			return nil, err
		}
	}
}

// survey asks the other listed voters, and then any that have come here: the settings may be older than the quorum.
func (v *Voter) survey() quorum.Survey {
	var addresses []string
	for _, listed := range v.settings.Voters {
		if listed.ID != v.settings.Node {
			addresses = append(addresses, listed.Address)
		}
	}
	for _, g := range v.guests.where(func(g guest) bool { return g.Running }) {
		addresses = append(addresses, g.Address)
	}
	return v.options.Dialer.Survey(v.alive, addresses)
}

// join gets a new copy. The one that the node may have is set aside only once the leader has taken its vote away.
func (v *Voter) join(leader quorum.Sighting) (m *member, err error) {
	space, err := vfs.OS{}.Space(string(v.dir))
	if needed := 2*leader.Report.Bytes + 3*walSegmentBytes; err == nil && space.UsableBytes < needed {
		return nil, fmt.Errorf("the disk of %s lacks the %d MiB that a copy of the metadata needs", v.dir, needed>>20)
	}
	dialer := v.options.Dialer
	answer, err := dialer.Call(v.alive, leader.Address, quorum.Call{Verb: quorum.Join, Node: v.settings.Node, Address: v.options.Address})
	if err != nil {
		return nil, err
	}
	v.stand(quorum.Report{State: quorum.Starting})
	v.announce(answer.Report.Members) // whom the settings may not list, and who admit etcd only by a presence
	if err := v.dir.SetAside(); err != nil {
		return nil, err
	}
	for range joinAttempts {
		if len(answer.Report.Members) < 2 { // with which etcd would found a quorum
			return nil, errors.New("the leader has lost sight of this node")
		}
		m, err = v.open(answer.Report.Members)
		if used, _ := v.dir.HasCopy(); err == nil || used || errors.Is(err, errHalted) {
			return m, err
		}
		if err := errors.Join(os.RemoveAll(v.dir.Copy()), sched.Sleep(v.alive, tick/2)); err != nil {
			return nil, err
		}
		if answer, err = dialer.Call(v.alive, leader.Address, quorum.Call{Verb: quorum.Describe}); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its etcd cannot reach the members at their addresses")
}
