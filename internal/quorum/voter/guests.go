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
	isPeer     bool // its etcd has been let in
	// present ends with the presence, and so do the raft connections that its ticket has opened.
	present context.Context
}

// rivals reports whether another process has shown that its etcd runs under the id in hello.
func (g guest) rivals(hello quorum.Hello) bool {
	return g.Node == hello.Node && g.Life != hello.Life && (g.Running || g.isPeer)
}

// hear takes a guest's first hello, or what can change in a later one, unless its etcd runs and it has a rival.
// Both are done under one lock, so that of two which come at the same instant only one stays.
func (g *guests) hear(who *guest, hello quorum.Hello) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if hello.Running && g.hasRivalLocked(hello) {
		return false
	}
	if slices.Contains(g.list, who) {
		who.Quorum, who.Running = hello.Quorum, hello.Running
		return true
	}
	who.Hello = hello
	if hello.Ticket != nil {
		who.ticketName = hello.Ticket.Name()
	}
	g.list = append(g.list, who)
	return true
}

// admitPeer lets a guest's etcd in unless it has a rival. That may connect before a hello has said that it runs.
func (g *guests) admitPeer(hello quorum.Hello) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.hasRivalLocked(hello) {
		return false
	}
	for _, who := range g.list {
		who.isPeer = who.isPeer || who.Life == hello.Life
	}
	return true
}

func (g *guests) hasRivalLocked(hello quorum.Hello) bool {
	return slices.ContainsFunc(g.list, func(other *guest) bool { return other.rivals(hello) })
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
