package replica

import (
	"errors"
	"slices"
)

var errWithdrawn = errors.New("its log is damaged or its disk is full, so it makes way for a replica that is in sync")

// A withdrawal takes a replica whose log is damaged, or whose disk is full, out of the in-sync set, and so out of the lead. Kafka's controller
// has no request for that, but both kinds drop a replica that refuses its role with a storage error.
// The replica serves until the role comes, so nothing stops while there is no controller to move it.
// Once it is out it takes a role again.
type withdrawal struct {
	// recopy has the log set aside then, if source leads.
	recopy bool
	source int32
	// forSpace calls it off if the others could not take writes by the time that the role comes.
	forSpace bool
}

// withdraw reports false if the partition has no role to give up, or no damaged log to copy again.
func (m *Manager) withdraw(p *Partition, w withdrawal) bool {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if log, _, idle := p.standing(); idle != nil || w.recopy && len(log.Damage()) == 0 {
		return false
	}
	if old, pending := m.fitness.withdrawing[p.id]; !pending || old != w {
		m.fitness.withdrawing[p.id] = w
		m.opts.ReportStorage() // the controller sends the role again
	}
	return true
}

// withdraws reports whether a role is to be refused. The last member of the in-sync set stays, damaged or not.
func (f *fitness) withdraws(p *Partition, role *Role) bool {
	w, pending := f.withdrawing[role.ID()]
	if w.forSpace {
		if !p.othersCanWrite(func(id int32) bool { return slices.Contains(role.ISR, id) }) {
			return false
		}
		f.withdrawing[role.ID()] = withdrawal{} // It stops leading now, and so could not tell again.
	}
	replaceable := slices.Contains(role.ISR, f.broker) && len(role.ISR) > 1
	return pending && replaceable && (role.Leader == f.broker || w.recopy && role.Leader == w.source)
}
