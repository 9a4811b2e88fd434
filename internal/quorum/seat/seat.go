// Package seat gives a node its place in the quorum. It links etcd, so only the command may import it.
package seat

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/voter"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// seat implements [quorum.Seat].
type seat struct {
	quorum.Options
	dir      quorum.Dir
	lock     vfs.File
	life     string
	dialer   *quorum.Dialer
	contacts *quorum.Contacts
	voter    *voter.Voter // nil if the node is none
	turn     atomic.Int64 // of the voter to dial next
}

// Take is a [quorum.SeatTaker].
func Take(ctx context.Context, options quorum.Options) (_ quorum.Seat, err error) {
	s := &seat{Options: options, dir: quorum.DirOf(options.Settings), life: rand.Text()}
	if err := CheckDirs(s.Settings); err != nil {
		return nil, err
	}
	if s.dialer, err = quorum.NewDialer(s.Settings, s.Logger); err != nil {
		return nil, err
	}
	if s.lock, err = s.dir.Lock(); err != nil {
		return nil, err
	}
	listed := slices.Clone(s.Settings.Voters)
	if s.Settings.IsVoter {
		listed = slices.DeleteFunc(listed, func(v config.Voter) bool { return v.ID == s.Settings.Node })
		s.voter, err = voter.New(ctx, voter.Options{
			Options: options, Life: s.life, Dialer: s.dialer, HasLogs: len(preflight.LogsIn(vfs.OS{}, s.Settings.LogDirs)) > 0,
			OnMembers: func(addresses []string) { s.contacts.Include(addresses) },
		})
		if err != nil {
			return nil, errors.Join(err, s.lock.Close())
		}
	}
	s.contacts = quorum.NewContacts(s.dialer, quorum.Addresses(listed), s.hello, s.failIfHopeless, s.Logger)
	if s.voter != nil {
		if err := s.voter.Start(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	s.contacts.Begin() // only now, so that the first hello says which copy runs here
	return s, nil
}

func (s *seat) hello() quorum.Hello {
	hello := quorum.Hello{Node: s.Settings.Node, Life: s.life, Quorum: s.dialer.Quorum()}
	if s.voter != nil {
		s.voter.Introduce(&hello)
	}
	return hello
}

// failIfHopeless ends a start that could only wait for ever, and a node whose quorum has been given up.
func (s *seat) failIfHopeless(err error) {
	switch {
	case errors.Is(err, quorum.ErrReplaced):
		s.OnFailure(fmt.Errorf("%w; move %s away, and start the node again", err, s.dir))
	case errors.Is(err, quorum.ErrKafka) && s.dialer.Quorum() == "":
		s.OnFailure(err)
	}
}

// survey has what was last heard of the other voters, after the node's own.
func (s *seat) survey() quorum.Survey {
	survey := s.contacts.Survey()
	if s.voter != nil {
		survey = slices.Insert(survey, 0, quorum.Sighting{Address: s.Address, Report: s.voter.Report()})
	}
	return survey
}

func (s *seat) Status() quorum.Status {
	status := s.survey().Status(s.Settings.Voters)
	if i := slices.IndexFunc(status.Voters, func(v quorum.VoterStatus) bool { return v.Node == s.Settings.Node }); i >= 0 && s.voter != nil {
		status.Own = &status.Voters[i]
	} else if s.voter != nil && s.voter.Report().State != quorum.Outside {
		status.Own = &quorum.VoterStatus{Node: s.Settings.Node, State: s.voter.Report().State}
	}
	return status
}

// dialStore takes the voters in turn, so that one which has just failed the session comes last. The node's own is the first.
func (s *seat) dialStore(ctx context.Context) (conn net.Conn, err error) {
	survey := s.survey()
	for range survey {
		switch seen := survey[(s.turn.Add(1)-1)%int64(len(survey))]; {
		case seen.Err != nil:
			err = seen.Err
		case seen.Report.Life == s.life:
			conn, err = s.voter.DialStore()
		default:
			conn, err = s.dialer.Dial(ctx, seen.Address, quorum.ForStore)
		}
		if err == nil {
			return conn, nil
		}
	}
	return nil, fmt.Errorf("no voter serves: %w", err)
}

func (s *seat) Close() error {
	if s.voter != nil {
		s.voter.Close()
	}
	s.contacts.Close() // last, as the voter's connections end with its presences
	return s.lock.Close()
}
