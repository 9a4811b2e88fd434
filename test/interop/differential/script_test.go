//go:build integration

package differential

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// scenario is played once for each version of its keys that is compared. Other requests go at the newest that both sides have.
type scenario struct {
	name string
	keys []kmsg.Key
	play func(*conn)
}

// script is one playing of a scenario on one cluster. What it sends may depend
// on the seed and on ids from replies, but on nothing else in them.
type script struct {
	*cluster
	t *testing.T
	scenario
	round int16
	rand  *rand.Rand

	conns     []*conn
	names     int
	aliased   map[string]int // how many ids of each kind have been seen
	variation string         // what vary has changed
	steps     []step
}

// step is a request whose reply is compared.
type step struct {
	key     kmsg.Key
	version int16
	label   string
	reply   fields
}

func (s *script) fatalf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("%s, round %d, %s, after %d requests: %s", s.cluster.name, s.round, s.variation, len(s.steps), fmt.Sprintf(format, args...))
}

// newName returns a name that nothing has yet. The listings of other scripts leave it out.
func (s *script) newName() string {
	s.names++
	name := fmt.Sprintf("%s-%d-%d", s.scenario.name, s.round, s.names)
	s.owners[name] = s
	return name
}

// disown keeps what has a name out of this script's later listings too.
func (s *script) disown(name string) { s.owners[scriptedName.FindString(name)] = &script{} }

func (s *script) version(key kmsg.Key) int16 {
	if slices.Contains(s.keys, key) {
		return max(s.oldest[key], min(s.round, s.newest[key]))
	}
	return s.newest[key]
}

func (s *script) versioned(req kmsg.Request) kmsg.Request {
	req.SetVersion(s.version(kmsg.Key(req.Key())))
	return req
}

func title(req kmsg.Request) string {
	return fmt.Sprintf("%s v%d", kmsg.NameForKey(req.Key()), req.GetVersion())
}

func (s *script) record(label string, req kmsg.Request, resp kmsg.Response) {
	label = strings.Trim(s.variation+", "+label, ", ")
	s.steps = append(s.steps, step{kmsg.Key(req.Key()), req.GetVersion(), label, s.flatten(resp)})
}

// ask sends a request at the round's version, and has its reply compared.
func (c *conn) ask(label string, req kmsg.Request) kmsg.Response {
	return c.askAsIs(label, c.versioned(req))
}

// askAsIs is ask for a request that has its version. Like any client, it asks again while a coordinator is busy.
func (c *conn) askAsIs(label string, req kmsg.Request) kmsg.Response {
	resp := c.poll(req, func(resp kmsg.Response) bool {
		codes := errorCodes(resp)
		return !slices.Contains(codes, kerr.ConcurrentTransactions.Code) && !slices.Contains(codes, kerr.CoordinatorLoadInProgress.Code)
	})
	c.record(label, req, resp)
	return resp
}

// begin sends a request that the broker will hold. Calling the result waits for the reply, and has it compared.
func (c *conn) begin(label string, req kmsg.Request) func() kmsg.Response {
	c.send(c.versioned(req))
	return func() kmsg.Response {
		resp := c.receive(req)
		c.record(label, req, resp)
		return resp
	}
}

func (c *conn) poll(req kmsg.Request, done func(kmsg.Response) bool) (resp kmsg.Response) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("%s to settle (round %d, %s)", c.cluster.name, c.round, c.variation), func() error {
		if resp = c.exchange(req); !done(resp) {
			return fmt.Errorf("%s is answered with %+v", title(req), resp)
		}
		return nil
	})
	return resp
}

// await repeats a request at its newest version until done likes the reply. Nothing is compared.
func await[R kmsg.Response](c *conn, req kmsg.Request, done func(R) bool) R {
	c.t.Helper()
	req.SetVersion(c.newest[kmsg.Key(req.Key())])
	resp := c.poll(req, func(resp kmsg.Response) bool { return resp == nil || done(resp.(R)) })
	if resp == nil {
		c.fatalf("the broker hangs up on %s", title(req))
	}
	c.flatten(resp) // to learn its ids
	return resp.(R)
}

// must is for setting the scene: it repeats a request until it succeeds.
func (c *conn) must(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	return await(c, req, succeeded)
}

func succeeded(resp kmsg.Response) bool { return resp != nil && len(errorCodes(resp)) == 0 }

// errorCodes returns the codes other than 0, at any depth.
func errorCodes(resp kmsg.Response) (codes []int16) {
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		switch {
		case v.Kind() == reflect.Struct:
			if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
				codes = append(codes, int16(code.Int()))
			}
			for _, field := range v.Fields() {
				visit(field)
			}
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
			for _, element := range v.Seq2() {
				visit(element)
			}
		}
	}
	visit(reflect.Indirect(reflect.ValueOf(resp)))
	return codes
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
