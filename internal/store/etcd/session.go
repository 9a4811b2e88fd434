package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

// session is one lease. It ends only when the quorum says so: a new leader restarts every lease's clock.
type session struct {
	*link
	id      int64
	timeout time.Duration
	holder  []byte // the value of its key
	began   int64  // a revision

	alive context.Context
	end   context.CancelCauseFunc
	// renewed is when the last heartbeat that was answered was sent.
	renewed atomic.Pointer[time.Time]
	// doubts counts the commits without an answer, and settled those of them that can no longer take effect.
	doubts, settled atomic.Int64
}

func openSession(ctx context.Context, s *Store) (opened *session, err error) {
	holder, err := json.Marshal(s.options.Holder)
	if err != nil {
		return nil, err
	}
	err = retry(ctx, func(ctx context.Context) error { // A lease that an attempt leaves behind holds nothing, and runs out.
		next := &session{link: s.link, id: 1 + rand.Int64N(math.MaxInt64), timeout: s.options.SessionTimeout}
		next.holder = seal(sessionKey(next.id), holder)
		next.renewed.Store(new(time.Now()))
		conn := s.conn.Load()
		_, err := s.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: next.id, TTL: int64(math.Ceil(next.timeout.Seconds()))})
		if err == nil {
			next.began, err = next.writeKey(ctx)
		}
		if err != nil {
			hangUp(conn) // No heartbeat does that yet.
			return err
		}
		opened = next
		return nil
	})
	if err == nil {
		opened.alive, opened.end = context.WithCancelCause(s.alive)
	}
	return opened, err
}

func (s *session) writeKey(ctx context.Context) (revision int64, err error) {
	answer, err := s.kv.Put(ctx, &pb.PutRequest{Key: sessionKey(s.id), Value: s.holder, Lease: s.id})
	return answer.GetHeader().GetRevision(), err
}

// retry is the function of that name, within the session.
func (s *session) retry(ctx context.Context, attempt func(context.Context) error) error {
	if s.alive.Err() != nil {
		return context.Cause(s.alive)
	}
	within, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.alive, func() { cancel(context.Cause(s.alive)) })()
	err := retry(within, attempt)
	switch {
	case errors.Is(err, store.ErrSessionExpired):
		s.end(store.ErrSessionExpired)
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	}
	return err
}

// readOnce first voids the commits that went unanswered, by writing the key that each of them compares.
// Otherwise one could take effect after its writer had read that it had not.
func (s *session) readOnce(ctx context.Context, ranges []*pb.RequestOp) (*pb.TxnResponse, error) {
	if doubts := s.doubts.Load(); doubts > s.settled.Load() {
		if _, err := s.writeKey(ctx); status.Code(err) == codes.NotFound {
			return nil, store.ErrSessionExpired
		} else if err != nil {
			return nil, err
		}
		s.settled.Store(doubts)
	}
	return s.ranges(ctx, ranges)
}

func (s *session) read(ctx context.Context, ranges []*pb.RequestOp) (answer *pb.TxnResponse, err error) {
	err = s.retry(ctx, func(ctx context.Context) (err error) {
		answer, err = s.readOnce(ctx, ranges)
		return err
	})
	return answer, err
}

// keepAlive returns when the session has ended. It leaves a voter that does not answer.
func (s *session) keepAlive() {
	period, patience := s.timeout/9, max(s.timeout/6, time.Second)
	for pause := period; sched.Sleep(s.alive, pause) == nil; {
		ctx, cancel := context.WithTimeout(s.alive, patience)
		conn, sent := s.conn.Load(), time.Now()
		switch err := retry(ctx, s.heartbeat); {
		case err == nil:
			s.renewed.Store(&sent)
			pause = period
		case errors.Is(err, store.ErrSessionExpired):
			s.end(err)
		case s.alive.Err() == nil:
			hangUp(conn)
			pause = 0
		}
		cancel()
	}
}

// heartbeat also reads, as a voter that has stopped applying still passes renewals on, while its watches are silent.
func (s *session) heartbeat(ctx context.Context) error {
	stream, err := s.leases.LeaseKeepAlive(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(&pb.LeaseKeepAliveRequest{ID: s.id}) // Recv has the reason for a failure.
	renewal, err := stream.Recv()
	if err != nil {
		return err
	}
	key, err := s.kv.Range(ctx, &pb.RangeRequest{Key: sessionKey(s.id), CountOnly: true})
	if err == nil && (renewal.TTL <= 0 || key.Count == 0) {
		return store.ErrSessionExpired
	}
	return err
}
