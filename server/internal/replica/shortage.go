package replica

import "github.com/millrace-broker/millrace/engine"

// RefusedForShortage reports whether TakeRoles lacked space or descriptors for the role, and nothing else was wrong.
func (r *Role) RefusedForShortage() bool {
	if r.partition == nil || r.Err == nil {
		return false
	}
	cause := r.partition.troubles.refusal.Load()
	return cause != nil && engine.IsShortage(*cause)
}
