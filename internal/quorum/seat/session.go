package seat

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/etcd"
	"github.com/millrace-broker/millrace/internal/vfs"
)

func (s *seat) Connect(ctx context.Context) (store.Store, error) {
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go s.explainWait(waiting)
	s.awaitOwnVoter(ctx)
	session, err := etcd.Connect(ctx, etcd.Options{
		Dial: s.dialStore, SessionTimeout: s.Settings.SessionTimeout, Logger: s.Logger,
		Holder: etcd.Holder{Broker: s.Settings.Node, Life: s.life, Listener: s.Settings.BrokerListener},
	})
	if err != nil {
		return nil, err
	}
	if err := s.succeedLastLife(ctx, session); err != nil {
		return nil, errors.Join(err, session.Close())
	}
	return session, nil
}

func (s *seat) explainWait(ctx context.Context) {
	for sched.Sleep(ctx, quorum.PresenceTime) == nil {
		s.Logger.Warn("waiting for the quorum", "voters", s.Status().String())
	}
}

// awaitOwnVoter spares a voter that is about to elect itself the pause between two dials.
func (s *seat) awaitOwnVoter(ctx context.Context) {
	for range 50 {
		if s.voter == nil || s.voter.Report().State != quorum.Leaderless || sched.Sleep(ctx, time.Millisecond) != nil {
			return
		}
	}
}

// succeedLastLife ends the session of the process that had this directory before, and records this one.
func (s *seat) succeedLastLife(ctx context.Context, session *etcd.Store) error {
	text, err := config.ReadAtMost(s.dir.LifeFile(), 1000)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	life, lastQuorum, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	record := fmt.Appendf(nil, "%s %16s\n", s.life, s.dialer.Quorum())
	if strings.TrimSpace(lastQuorum) != s.dialer.Quorum() {
		if err := s.checkKnowsLogs(ctx, session); err != nil {
			return err
		}
		return vfs.ReplaceFile(vfs.OS{}, s.dir.LifeFile(), record)
	}
	if !s.stillRuns(ctx, life) {
		if err := session.EndSessionsOf(ctx, life); err != nil {
			return err
		}
	}
	return quorum.Overwrite(s.dir.LifeFile(), record)
}

// stillRuns is true if the directory is a copy of a running broker's. The lock rules out all else.
func (s *seat) stillRuns(ctx context.Context, life string) bool {
	survey := s.survey()
	witness, led := survey.Leader()
	if !led { // Its report can be later than the session.
		other := slices.IndexFunc(survey, func(seen quorum.Sighting) bool { return seen.Err == nil && seen.Report.Life != s.life })
		if other < 0 {
			return false
		}
		witness = survey[other]
	}
	if witness.Report.Life == s.life {
		return s.voter.IsPresent(life)
	}
	answer, err := s.dialer.Call(ctx, witness.Address, quorum.Call{Verb: quorum.Seek, Life: life})
	return err == nil && answer.Yes
}
