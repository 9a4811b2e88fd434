package node

import "github.com/millrace-broker/millrace/internal/config"

// groupSettings returns the settings in force for a group. It does not wait.
func (b *Broker) groupSettings(string) config.Group { return b.settings.GroupDefaults() }
