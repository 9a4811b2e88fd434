package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	// ReportInterval is how often a voter reports on a presence.
	ReportInterval = time.Second
	// PresenceTime is how long either end waits for the other.
	PresenceTime = 5 * time.Second
	// LongestRedialPause is up to where the pause doubles, after which a voter that is away is dialled.
	LongestRedialPause = 400 * time.Millisecond
	firstRedialPause   = 25 * time.Millisecond
)

var errNotAsked = errors.New("it has not answered yet")

// Contacts keeps a presence to each voter that the settings list or a voter names. It is safe for concurrent use.
type Contacts struct {
	dialer *Dialer
	listed []string
	hello  func() Hello
	failed func(error)
	log    *slog.Logger

	alive   context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex // guards the fields below
	contacts []*contact
	named    []string // by this node's own voter
}

type contact struct {
	Sighting
	stop context.CancelFunc
}

// NewContacts dials nobody before [Contacts.Begin] or [Contacts.Include]. hello is asked for each message,
// and failed hears why each presence has ended or could not begin.
func NewContacts(dialer *Dialer, listed []string, hello func() Hello, failed func(error), log *slog.Logger) *Contacts {
	c := &Contacts{dialer: dialer, listed: listed, hello: hello, failed: failed, log: log}
	c.alive, c.stop = context.WithCancel(context.Background())
	return c
}

// Begin dials the listed voters.
func (c *Contacts) Begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.adjustLocked()
}

// Include names the members that this node's own voter knows, in place of those that it named before.
func (c *Contacts) Include(addresses []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.named = addresses
	c.adjustLocked()
}

func (c *Contacts) adjustLocked() {
	reported := c.surveyLocked().memberAddresses()
	wanted := slices.Concat(c.listed, c.named, reported)
	c.contacts = slices.DeleteFunc(c.contacts, func(old *contact) bool {
		unwanted := len(reported) > 0 && !slices.Contains(wanted, old.Address) // Silence is no news that a voter has gone.
		if unwanted {
			old.stop()
		}
		return unwanted
	})
	for _, address := range wanted {
		if c.alive.Err() != nil || slices.ContainsFunc(c.contacts, func(old *contact) bool { return old.Address == address }) {
			continue
		}
		ctx, stop := context.WithCancel(c.alive)
		next := &contact{Sighting{Address: address, Err: errNotAsked}, stop}
		c.contacts = append(c.contacts, next)
		c.running.Go(func() { c.keep(ctx, next) })
	}
}

// Survey returns what was last heard.
func (c *Contacts) Survey() Survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.surveyLocked()
}

func (c *Contacts) surveyLocked() Survey {
	survey := make(Survey, len(c.contacts))
	for i, contact := range c.contacts {
		survey[i] = contact.Sighting
	}
	return survey
}

func (c *Contacts) keep(ctx context.Context, to *contact) {
	for pause := firstRedialPause; ; pause = min(2*pause, LongestRedialPause) {
		err := c.attend(ctx, to)
		if ctx.Err() != nil {
			return
		}
		c.failed(err)
		if lost := c.note(to, Report{}, err); lost {
			c.log.Warn("lost contact with a voter", "address", to.Address, "error", err)
			pause = firstRedialPause
		}
		_ = sched.Sleep(ctx, pause) // The next round finds out.
	}
}

func (c *Contacts) attend(ctx context.Context, to *contact) error {
	conn, err := c.dialer.Dial(ctx, to.Address, ForPresence)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	for {
		if err := errors.Join(conn.SetDeadline(time.Now().Add(PresenceTime)), Send(conn, c.hello())); err != nil {
			return err
		}
		report, err := Receive[Report](conn)
		if err == nil && report.Refusal != "" {
			err = &RefusalError{Reason: report.Refusal}
		}
		if err == nil { // Either end may have been in no quorum when the presence began.
			err = c.dialer.checkKin(report.Lineage)
		}
		if err != nil {
			return fmt.Errorf("the voter at %s: %w", to.Address, err)
		}
		c.note(to, report, nil)
	}
}

// note reports whether the voter had answered until now.
func (c *Contacts) note(to *contact, report Report, err error) (hadAnswered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hadAnswered = to.Err == nil
	to.Report, to.Err = report, err
	c.adjustLocked()
	return hadAnswered
}

// Close ends the presences.
func (c *Contacts) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
}
