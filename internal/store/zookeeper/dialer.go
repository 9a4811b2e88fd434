package zookeeper

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/time/rate"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/kerberos"
)

// The pause between dials doubles with each round of the servers that fails.
const minDialPause, maxDialPause = 20 * time.Millisecond, 500 * time.Millisecond

// dialer makes the connections of one session. It is also the library's
// [zk.HostProvider]: the library's own would resolve names only once.
type dialer struct {
	ctx     context.Context // once it ends, dials are refused
	stop    context.CancelFunc
	timeout time.Duration
	log     *slog.Logger
	warning rate.Sometimes
	contact contact
	tls     *security.ClientTLS
	login   sasl.Mechanism
	giveUp  func(error) // ends a session that cannot open
	onError func(error) // may be nil

	// restoresWatches says that the library holds a watch, and so will begin
	// each new connection by restoring it.
	restoresWatches atomic.Bool

	// Used only by the library's connecting goroutine.
	servers  []string
	dials    int
	failures int // since the last handshake

	mu   sync.Mutex // a leaf; guards link
	link *link      // the latest
}

func newDialer(options Options) *dialer {
	d := &dialer{timeout: options.ConnectTimeout, log: options.Logger, warning: rate.Sometimes{Interval: 10 * time.Second}}
	d.tls, d.login, d.onError = options.TLS, options.Login, options.OnDialError
	d.ctx, d.stop = context.WithCancel(context.Background())
	d.contact.epoch = time.Now()
	return d
}

// Init takes the servers, which the library has shuffled.
func (d *dialer) Init(servers []string) error {
	d.servers = servers
	return nil
}

func (d *dialer) Len() int { return len(d.servers) }

// Next asks the library to wait only when dialing has stopped, because that
// wait is the one place where it notices that it has been closed.
func (d *dialer) Next() (server string, wait bool) {
	d.dials++
	return d.servers[d.dials%len(d.servers)], d.ctx.Err() != nil
}

// Connected marks a completed handshake.
func (d *dialer) Connected() { d.failures = 0 }

// dial is the library's [zk.Dialer].
func (d *dialer) dial(_, server string, _ time.Duration) (net.Conn, error) {
	if d.dials > 1 {
		pause := min(minDialPause<<min(d.failures/len(d.servers), 8), maxDialPause)
		if err := sched.Sleep(d.ctx, pause/2+rand.N(pause/2)); err != nil {
			return nil, err
		}
	}
	d.failures++
	var conn net.Conn
	login, err := d.beginLogin(server)
	if err == nil {
		conn, err = d.connect(server)
	}
	if err != nil {
		d.report(server, err)
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.ctx.Err(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	d.link = newLink(conn, d.timeout, d.restoresWatches.Load(), &d.contact, func(err error) { d.report(server, err) })
	d.link.login = login
	return d.link, nil
}

// connect resolves the name afresh, and tries its addresses in a random order
// so that one that accepts and stays silent cannot hide the others.
func (d *dialer) connect(server string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(d.ctx, d.timeout)
	defer cancel()
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	for _, i := range rand.Perm(len(addresses)) {
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(addresses[i], port)); err == nil {
			break
		}
	}
	if err != nil || d.tls == nil {
		return conn, err
	}
	return d.tls.Handshake(ctx, conn, host)
}

func (d *dialer) report(server string, err error) {
	// A session that is open outlasts one server with the wrong passwords.
	refused := errors.Is(err, errLoginRefused) || errors.Is(err, kerberos.ErrRefused)
	if opening := !d.restoresWatches.Load(); opening && refused {
		d.giveUp(err)
		d.stop()
	}
	if d.ctx.Err() != nil {
		return
	}
	d.warning.Do(func() { d.log.Warn("cannot reach ZooKeeper; trying again", "server", server, "error", err) })
	if d.onError != nil {
		d.onError(err)
	}
}

// hangUp refuses further dials and closes the connection, which the library
// does not do when a server is silent or has expired the session.
func (d *dialer) hangUp() {
	d.stop()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.link != nil {
		_ = d.link.Close() // the library may have closed it first
	}
}

// contact records what the servers last told a session.
type contact struct {
	epoch            time.Time
	heardAt          atomic.Int64 // a time.Duration since epoch
	sessionTimeoutMs atomic.Int32 // as granted
}

func (c *contact) hear() { c.heardAt.Store(int64(time.Since(c.epoch))) }

func (c *contact) silence() time.Duration {
	return time.Since(c.epoch) - time.Duration(c.heardAt.Load())
}

func (c *contact) sessionTimeout() time.Duration {
	return time.Duration(c.sessionTimeoutMs.Load()) * time.Millisecond
}
