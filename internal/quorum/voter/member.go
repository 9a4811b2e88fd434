package voter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	etcdconfig "go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/features"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/etcd"
)

const (
	tick          = 100 * time.Millisecond
	electionTicks = 10
	// history is how long a watch may be away, and still hear just what has changed.
	history = time.Minute
	// stopTime is how long etcd gets to stop. One whose disk hangs never does.
	stopTime = 5 * time.Second

	walSegmentBytes = 8 << 20
	peerScheme      = "https"
)

// etcd's own sizes would take 128 MB of a small disk, and 10 GiB of address space. With a large mapping the database
// also grows by 16 MiB at a time, all of which is made resident at each start.
var shrinkEtcd = sync.OnceFunc(func() { wal.SegmentSizeBytes, backend.InitialMmapSize = walSegmentBytes, 1<<20 })

var (
	// errHalted marks a failure after which etcd cannot be stopped, and holds its files until the process ends.
	errHalted = errors.New("etcd has halted")
	// errNeverRan adds that it had not begun to talk or write, so that another can run beside it on other files.
	errNeverRan = errors.New("the copy cannot be opened")
)

// member is one run of etcd.
type member struct {
	*etcdserver.EtcdServer
	copy etcd.Copy
	// halted ends, with the reason, if etcd meets a fault.
	halted context.Context
	// caughtUp is set once it has had all that was committed. Until then its list of members may give it a vote that it lacks.
	caughtUp atomic.Bool

	clients, peers *inlet
	clientServer   *grpc.Server
	peerServer     *http.Server

	// reading keeps the copy from being read once it has been closed, at which etcd would panic.
	reading sync.RWMutex
	closed  bool
}

type memberOptions struct {
	self quorum.Member
	dir  string
	// members counts only for a new copy. It is self alone to found a quorum.
	members []quorum.Member
	tls     transport.TLSInfo
	log     *slog.Logger
}

func (o memberOptions) etcd(log *zap.Logger) etcdconfig.ServerConfig {
	shrinkEtcd()
	peers := types.URLsMap{}
	for _, m := range o.members {
		peers[memberName(m.Node)] = peerURLs(m.Address)
	}
	name := memberName(o.self.Node)
	return etcdconfig.ServerConfig{
		Name: name, DataDir: o.dir, Logger: log, PeerURLs: peerURLs(o.self.Address), PeerTLSInfo: o.tls,
		InitialPeerURLsMap: peers, NewCluster: len(o.members) == 1, InitialClusterToken: rand.Text(),
		TickMs: uint(tick.Milliseconds()), ElectionTicks: electionTicks, PreVote: true, InitialElectionTickAdvance: true,
		MaxLearners: config.MaxVoters,

		SnapshotCount: 2000, SnapshotCatchUpEntries: 200, MaxSnapFiles: 2, MaxWALFiles: 2,
		AutoCompactionMode: "periodic", AutoCompactionRetention: history, QuotaBackendBytes: -1, BackendFreelistType: bolt.FreelistMapType,
		MaxTxnOps: etcd.MaxRequestOps, MaxRequestBytes: etcd.MaxRequestBytes, MaxConcurrentStreams: math.MaxUint32,

		WarningApplyDuration: 2 * time.Second, WarningUnaryRequestDuration: time.Hour, // the second would log a request's contents
		AuthToken: "", BcryptCost: 10, V2Deprecation: etcdconfig.V2DeprDefault, ServerFeatureGate: features.NewDefaultServerFeatureGate(name, log),
	}
}

func memberName(node int32) string { return strconv.Itoa(int(node)) }

func peerURLs(address string) types.URLs {
	return types.URLs{url.URL{Scheme: peerScheme, Host: address}}
}

func describeMember(m *membership.Member) quorum.Member {
	node, _ := strconv.ParseInt(m.Name, 10, 32) // Each was given its name here.
	return quorum.Member{Node: int32(node), Address: strings.TrimPrefix(strings.Join(m.PeerURLs, ","), peerScheme+"://"), Learner: m.IsLearner}
}

// openMember reads a copy, and does not take part in the quorum yet.
func openMember(ctx context.Context, options memberOptions) (*member, error) {
	m := &member{clients: newInlet(), peers: newInlet()}
	var halt context.CancelCauseFunc
	m.halted, halt = context.WithCancelCause(context.Background())
	log := newEtcdLog(options.log, func(cause error) { halt(fmt.Errorf("%w: %w", errHalted, cause)) })
	opened := make(chan error, 1)
	go func() { // which a fault parks
		defer func() {
			if damage := recover(); damage != nil {
				halt(fmt.Errorf("%w: %v", errHalted, damage))
			}
		}()
		server, err := etcdserver.NewServer(options.etcd(log))
		m.EtcdServer = server
		opened <- err
	}()
	select {
	case err := <-opened:
		m.copy = etcd.CopyIn(m)
		return m, err
	case <-m.halted.Done():
		return nil, fmt.Errorf("%w: %w", errNeverRan, context.Cause(m.halted))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func startMember(ctx context.Context, options memberOptions) (*member, error) {
	m, err := openMember(ctx, options)
	if err != nil {
		return nil, err
	}
	m.Start()
	m.clientServer = v3rpc.Server(m.EtcdServer, nil, nil)
	m.peerServer = &http.Server{
		Handler:  etcdhttp.NewPeerHandler(m.Logger(), m.EtcdServer),
		ErrorLog: slog.NewLogLogger(options.log.Handler(), slog.LevelDebug), ReadHeaderTimeout: time.Minute,
	}
	go m.clientServer.Serve(m.clients) //nolint:errcheck // an inlet fails only by being closed
	go m.peerServer.Serve(m.peers)     //nolint:errcheck // likewise
	return m, nil
}

// Txn implements [etcd.Server].
func (m *member) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	m.reading.RLock()
	defer m.reading.RUnlock()
	if m.closed || sched.IsClosed(m.StoppingNotify()) {
		return nil, errors.New("the voter has stopped")
	}
	return m.EtcdServer.Txn(ctx, request)
}

// catchUp returns once the copy has all that the quorum has committed.
func (m *member) catchUp(ctx context.Context) error {
	_, err := m.MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
	if err == nil {
		m.caughtUp.Store(true)
	}
	return err
}

func (m *member) quorum() string { return m.Cluster().ID().String() }

func (m *member) leads() bool { return m.Leader() == m.MemberID() }

func (m *member) members() (members []quorum.Member) {
	for _, listed := range m.Cluster().Members() {
		members = append(members, describeMember(listed))
	}
	return members
}

// roster is empty if the copy cannot be read, which its upkeep then finds.
func (m *member) roster() etcd.Roster {
	roster, _ := m.copy.Roster(context.Background())
	return roster
}

func (m *member) report() quorum.Report {
	report := quorum.Report{
		State: quorum.Follower, Members: m.members(), Roster: m.roster().Voters, Term: m.Term(), Applied: m.AppliedIndex(), Bytes: m.Backend().Size(),
	}
	switch self := m.Cluster().Member(m.MemberID()); {
	case self == nil || self.IsLearner:
		report.State = quorum.Learner
	case m.leads():
		report.State = quorum.Leader
	case m.Leader() == 0:
		report.State = quorum.Leaderless
	case !m.caughtUp.Load():
		report.State = quorum.Starting
	}
	return report
}

// electAlone spares the only voting member the wait for an election's time-out. It returns at once if there are others.
func (m *member) electAlone(ctx context.Context) {
	self := uint64(m.MemberID())
	isOther := func(other *membership.Member) bool { return other.ID != m.MemberID() && !other.IsLearner }
	for range electionTicks * tick / time.Millisecond {
		if m.Leader() != 0 || slices.ContainsFunc(m.Cluster().Members(), isOther) {
			return
		}
		// Raft ignores this until it has applied every change of members that it knows to be committed.
		if m.IsMemberExist(m.MemberID()) && m.AppliedIndex() >= m.CommittedIndex() {
			_ = m.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self})
		}
		if sched.Sleep(ctx, 2*time.Millisecond) != nil {
			return
		}
	}
}

// resign passes the leadership to another member, if one takes it soon.
func (m *member) resign() {
	m.within(electionTicks*tick, func() { _ = m.TryTransferLeadershipOnShutdown() }) // An election does the same, later.
}

func (m *member) close() {
	m.clients.shut()
	m.peers.shut()
	m.within(stopTime, func() {
		m.clientServer.Stop()
		_ = m.peerServer.Close() // Its listener is closed already.
		m.reading.Lock()
		m.closed = true
		m.reading.Unlock()
		m.HardStop()
	})
}

// within leaves behind a call that a halted etcd or a hung disk keeps from returning.
func (m *member) within(limit time.Duration, call func()) {
	done := make(chan struct{})
	go func() { call(); close(done) }()
	select {
	case <-done:
	case <-m.halted.Done():
	case <-time.After(limit):
	}
}
