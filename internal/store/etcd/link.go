package etcd

import (
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

const (
	retryPause = 50 * time.Millisecond
	// An attempt's time doubles between these. It begins short, as a proposal that a dying leader took is never answered.
	firstAttemptTime, longestAttemptTime = 2 * time.Second, 32 * time.Second
)

// link is the connection to one voter at a time. gRPC dials again when it breaks, and calls wait for that.
type link struct {
	client  *grpc.ClientConn
	kv      pb.KVClient
	leases  pb.LeaseClient
	watches pb.WatchClient
	conn    atomic.Pointer[net.Conn] // the latest
}

func newLink(dial func(context.Context) (net.Conn, error)) (*link, error) {
	l := &link{}
	client, err := grpc.NewClient("passthrough:///quorum",
		grpc.WithTransportCredentials(insecure.NewCredentials()), // dial secures the connection
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retryPause, Multiplier: 1.3, Jitter: 0.2, MaxDelay: 10 * retryPause},
			MinConnectTimeout: longestAttemptTime,
		}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := dial(ctx)
			if err == nil {
				l.conn.Store(&conn)
			}
			return conn, err
		}))
	if err != nil {
		return nil, err
	}
	l.client, l.kv, l.leases, l.watches = client, pb.NewKVClient(client), pb.NewLeaseClient(client), pb.NewWatchClient(client)
	return l, nil
}

// hangUp makes way for another voter.
func hangUp(conn *net.Conn) {
	if conn != nil {
		_ = (*conn).Close() // It may have broken already.
	}
}

// ranges makes one attempt to read at one revision, which is no older than any write that has returned.
func (l *link) ranges(ctx context.Context, ranges []*pb.RequestOp) (*pb.TxnResponse, error) {
	answer, err := l.kv.Txn(ctx, &pb.TxnRequest{Success: ranges})
	if err != nil {
		return nil, err
	}
	if err := checkAnswer(ranges, answer); err != nil {
		hangUp(l.conn.Load())
		return nil, err
	}
	return answer, nil
}

func (l *link) revoke(ctx context.Context, session int64) error {
	return retry(ctx, func(ctx context.Context) error {
		_, err := l.leases.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: session})
		if status.Code(err) == codes.NotFound {
			return nil
		}
		return err
	})
}

// retry repeats an attempt until it succeeds, cannot succeed, or ctx ends.
func retry(ctx context.Context, attempt func(context.Context) error) error {
	for limit := firstAttemptTime; ctx.Err() == nil; _ = sched.Sleep(ctx, retryPause) {
		limited, cancel := context.WithTimeout(ctx, limit)
		err := attempt(limited)
		if limited.Err() != nil {
			limit = min(2*limit, longestAttemptTime)
		}
		cancel()
		if err == nil || errors.Is(err, store.ErrSessionExpired) || status.Code(err) == codes.InvalidArgument {
			return err
		}
	}
	return context.Cause(ctx)
}
