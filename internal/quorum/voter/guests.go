package voter

import (
	"context"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/quorum"
)

// guests are the nodes that have a presence here. The zero value has none.
type guests struct {
	mu   sync.Mutex
	list []*guest
}

type guest struct {
	quorum.Hello
	ticketName string
	// present ends with the presence, and so do the raft connections that its ticket has opened.
	present context.Context
}

func (g *guests) arrive(present context.Context, hello quorum.Hello) *guest {
	arrival := &guest{Hello: hello, present: present}
	if hello.Ticket != nil {
		arrival.ticketName = hello.Ticket.Name()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.list = append(g.list, arrival)
	return arrival
}

// update takes what can change in a process's life.
func (g *guests) update(who *guest, hello quorum.Hello) {
	g.mu.Lock()
	defer g.mu.Unlock()
	who.Quorum, who.Running = hello.Quorum, hello.Running
}

func (g *guests) leave(who *guest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.list = slices.DeleteFunc(g.list, func(other *guest) bool { return other == who })
}

// where returns those that match, the latest to arrive first.
func (g *guests) where(match func(guest) bool) (found []guest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, candidate := range slices.Backward(g.list) {
		if match(*candidate) {
			found = append(found, *candidate)
		}
	}
	return found
}

func (g *guests) has(match func(guest) bool) bool { return len(g.where(match)) > 0 }
