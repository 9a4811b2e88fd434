// Package api answers Kafka's requests, one file for each. The table in
// table.go is the one place that says which exist, at which versions.
//
// Requests run on their connection's goroutine, in order. Produce requests that
// arrive together are appended together, and those that must wait for replicas
// or for an fsync are parked while the connection reads on. Any other request
// waits for the produces before it.
package api

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/auth/login"
	"github.com/millrace-broker/millrace/server/internal/control"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/feature"
	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/observe/faults"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/producerid"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// Settings are those that the handlers go by.
type Settings struct {
	// OwnListener is where the broker's requests to itself count as arriving.
	OwnListener string
	// MaxEntries bounds the partitions and the like in one request, and MaxHandlingBytes the memory for decoding.
	MaxEntries                     int
	MaxHandlingBytes               int64
	MaxRequestBytes                int
	MarkerTimeout, OffsetsTimeout  time.Duration
	AutoCreateTopics, DeleteTopics bool
	// MaxPagePartitions bounds one answer to DescribeTopicPartitions.
	MaxPagePartitions int
	// VerifyTransactions can change while the broker runs.
	VerifyTransactions func() bool
}

// Broker is what the handlers work on.
type Broker struct {
	Settings
	ID           int32
	ClusterID    string
	Logger       *slog.Logger
	Engine       *engine.Engine
	Metadata     *metadata.Cache
	Replicas     *replica.Manager
	Fetches      *fetch.Service
	Control      *control.Receiver
	Admin        *admin.Admin
	Controller   *controller.Controller
	Groups       *group.Coordinator
	ShareStates  *share.Client
	Lag          *lag.Monitor
	Transactions *txn.Coordinator
	Shares       *share.Coordinator
	Delivery     *delivery.Service
	Markers      *txn.MarkerWriter
	ProducerIDs  *producerid.Source
	Logins       *login.Service
	Users        *account.Users
	Tokens       *account.Tokens
	ACLs         *acl.Authorizer // nil without an authorizer, and then everyone may do everything
	Quotas       *quota.Clients
	// Features returns the newer protocols that the cluster offers now.
	Features func() kafka.Features
	// Offer returns the same, with its epoch.
	Offer func() feature.Offer
	// Quorum is nil, or returns nil, unless the broker is on one.
	Quorum func() *health.Quorum
	// Intercept is nil but in tests. It returns nil for a connection that is to be left alone.
	Intercept func(*network.Conn) Interceptor
}

// Server answers requests for one broker. It is safe for concurrent use.
type Server struct {
	Broker
	apis     map[kmsg.Key]*declaration
	peerLog  *ratelog.Logger
	counters stats.Requests
	faults   *faults.Source
}

// New returns the request handlers of a broker.
func New(broker Broker) *Server {
	s := &Server{Broker: broker, apis: map[kmsg.Key]*declaration{}, peerLog: ratelog.New(broker.Logger)}
	s.faults = &faults.Source{Engine: s.Engine, Replicas: s.Replicas, Metadata: s.Metadata}
	for _, api := range declarations() {
		if api.rule.kind == undeclared {
			panic(api.key.Name() + " is declared without an authorization rule")
		}
		api.firstFlexible = firstFlexible(api.key)
		api.errorCodes = sync.OnceValue(func() codePaths { return findCodes(reflect.TypeOf(api.key.Response()).Elem()) })
		s.apis[api.key] = &api
	}
	return s
}

// call is one request, and who sent it. Its client id is valid only during the request.
type call struct {
	wire.Header
	ctx      context.Context
	conn     *network.Conn // nil in process
	origin   late.Conn     // for the requests that must not be carried out late
	listener string
	peer     netip.AddrPort
	rule     rule

	acls      *acl.Authorizer // nil if none apply
	peerLog   *ratelog.Logger // for what a peer can cause at will
	principal string          // as "User:name"
	viaToken  bool            // the principal logged in with a delegation token
	loggingIn bool            // the peer has yet to prove who it is
	inProcess bool            // sent by this broker to itself, and so neither judged nor metered

	interceptor Interceptor // nil but in tests

	stopwatch      stopwatch
	decoded        time.Duration // by the stopwatch
	throttledUntil time.Time     // by the controller mutation quota
}

// Request answers a request that the broker sends to itself. It is encoded and
// decoded as on the wire, so the handler sees just what a peer's would.
func (s *Server) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return s.RequestOn(ctx, late.Conn{}, req)
}

// RequestOn is Request for a simulated network, which keeps its own connections.
func (s *Server) RequestOn(ctx context.Context, conn late.Conn, req kmsg.Request) (kmsg.Response, error) {
	header := wire.Header{Key: kmsg.Key(req.Key()), Version: req.GetVersion()}
	api, err := s.find(header.Key, header.Version)
	if err != nil {
		return nil, err
	}
	if api.answer == nil {
		return nil, fmt.Errorf("%s requests need a connection", header.Key.Name())
	}
	body, err := wire.AppendBody(nil, req)
	if err != nil {
		return nil, err
	}
	return api.answer(s, &call{
		Header: header, ctx: ctx, origin: conn, listener: s.OwnListener, inProcess: true, peerLog: s.peerLog,
	}, body)
}
