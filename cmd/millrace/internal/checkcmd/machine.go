package checkcmd

import (
	"context"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
)

// checkMachine says under which name the listeners without an advertised host would be advertised.
func (c *checker) checkMachine(ctx context.Context) {
	if !slices.ContainsFunc(c.settings.AdvertisedListeners(), func(l config.Listener) bool { return l.Host == "" }) {
		return
	}
	if c.offline {
		c.addf(levelSkipped, "this machine's name is not looked up, because of --offline")
		return
	}
	switch machine, err := preflight.ThisMachine(ctx); {
	case !c.passes(err):
	case machine.Doubt != "":
		c.addf(levelWarning, "%s", machine.Doubt)
	default:
		c.addf(levelOK, "this machine is advertised as %s", machine.Name)
	}
}
