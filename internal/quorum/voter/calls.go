package voter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/millrace-broker/millrace/internal/quorum"
)

// host keeps a presence. It is always reading, so that it notices at once when the guest's process ends.
func (v *Voter) host(present context.Context, conn net.Conn) error {
	arrival := &guest{present: present}
	defer v.guests.leave(arrival)
	receive := func() error {
		if err := conn.SetDeadline(time.Now().Add(quorum.PresenceTime)); err != nil {
			return err
		}
		hello, err := quorum.Receive[quorum.Hello](conn)
		if err != nil {
			return err
		}
		if err = v.hear(arrival, hello); err != nil {
			_ = quorum.Send(conn, quorum.Report{Refusal: err.Error()})
		}
		return err
	}
	if err := receive(); err != nil {
		return err
	}
	reporting := time.AfterFunc(0, func() { _ = quorum.Send(conn, v.Report()) }) // If it fails, no hello follows.
	defer reporting.Stop()
	for {
		if err := receive(); err != nil {
			return err
		}
		reporting.Reset(quorum.ReportInterval)
	}
}

func (v *Voter) takeCall(ctx context.Context, conn net.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(quorum.CallTime)); err != nil {
		return err
	}
	call, err := quorum.Receive[quorum.Call](conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, quorum.CallTime/2)
	defer cancel()
	var answer quorum.Answer
	if answer.Yes, err = v.answer(ctx, call); err != nil && !errors.As(err, &answer.Refusal) {
		answer.Refusal = &quorum.RefusalError{Reason: err.Error()}
	}
	answer.Report = v.Report()
	return quorum.Send(conn, answer)
}

func (v *Voter) answer(ctx context.Context, call quorum.Call) (yes bool, err error) {
	switch call.Verb {
	case quorum.Describe:
		return false, nil
	case quorum.Seek:
		return v.IsPresent(call.Life), nil
	case quorum.Probe:
		return v.findsDead(ctx, call.Life), nil
	case quorum.Join:
		return false, v.asLeader(ctx, func(l leader) error { return l.join(ctx, call.Node, call.Address) })
	case quorum.Add:
		return false, v.asLeader(ctx, func(l leader) error { return l.add(ctx, call.Node) })
	case quorum.Remove:
		return false, v.asLeader(ctx, func(l leader) error { return l.remove(ctx, call.Node) })
	}
	return false, final("voter %d is of a release that cannot %.40q", v.settings.Node, call.Verb)
}

func final(format string, args ...any) error {
	return &quorum.RefusalError{Reason: fmt.Sprintf(format, args...), Final: true}
}
