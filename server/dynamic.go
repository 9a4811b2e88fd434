package server

import "github.com/millrace-broker/millrace/internal/config"

// reconfigurable is a part that keeps copies of settings.
type reconfigurable struct {
	validate func(next *config.Broker) error
	apply    func(next *config.Broker)
}

// onReconfigure has validate, which may be nil, judge settings before they are stored or used, and
// apply called once b.config() returns them. Calls come one at a time, after any write of this
// broker's settings, even one that changes no value. It is for the steps before watchConfigChanges.
func (b *Broker) onReconfigure(validate func(next *config.Broker) error, apply func(next *config.Broker)) {
	b.reconfigurables = append(b.reconfigurables, reconfigurable{validate, apply})
}
