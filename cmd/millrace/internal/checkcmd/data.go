package checkcmd

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine/repair"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// directory is the state of a log directory.
type directory struct {
	logdir.Listing
	path             string
	missing          bool
	lockLeft, locked bool
	unusable         error
	journal          repair.Journal
}

func (c *checker) checkData(context.Context) {
	if !c.passes(preflight.CheckDefaultLogDir(c.settings)) {
		return
	}
	if c.settings.LogDirsAreTemporary() {
		c.addf(levelWarning, "%s", preflight.TemporaryLogs)
	}
	if !c.settings.IsBroker() {
		c.passes(checkCreatable(c.settings.Quorum().Dir))
		return
	}
	var dirs []directory
	ifUnusable := levelRefused // a broker starts as long as one directory is usable
	for _, path := range c.settings.LogDirs() {
		d := directory{path: path}
		d.unusable = d.inspect()
		if d.unusable == nil {
			ifUnusable = levelBroken
		}
		dirs = append(dirs, d)
	}
	var existing []string
	var listings []logdir.Listing
	for _, d := range dirs {
		c.running = c.running || d.locked
		if errors.Is(d.unusable, repair.ErrJournalVersion) {
			c.addf(ifUnusable, "log directory %s cannot be used: %v", d.path, d.unusable)
			continue
		} else if d.unusable != nil {
			c.addf(ifUnusable, "log directory %s cannot be used (%v): make it writable, or choose another in log.dirs", d.path, d.unusable)
			continue
		}
		c.describe(d)
		if !d.missing {
			existing = append(existing, d.path)
			listings = append(listings, d.Listing)
		}
	}
	c.passes(logdir.Duplicates(listings)...)
	c.checkIdentity(existing)
}

func (d *directory) inspect() (err error) {
	if _, err = os.Stat(d.path); errors.Is(err, fs.ErrNotExist) {
		d.missing = true
		return checkCreatable(d.path)
	}
	lock := filepath.Join(d.path, logdir.LockFile)
	d.locked, err = vfs.IsLocked(lock)
	d.lockLeft = !errors.Is(err, fs.ErrNotExist)
	if d.lockLeft && err == nil {
		err = vfs.CheckWritable(lock)
	}
	if d.lockLeft && err != nil {
		return err
	}
	if err := vfs.CheckWritable(d.path); err != nil {
		return err
	}
	d.Listing, err = logdir.List(vfs.OS{}, d.path)
	if err != nil || d.locked {
		return err
	}
	d.journal, err = repair.CheckJournal(d.path, repair.Options{})
	return err
}

func checkCreatable(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		return checkCreatable(filepath.Dir(path))
	}
	return vfs.CheckWritable(path) // which fails for a link to nowhere
}

func (c *checker) describe(d directory) {
	holds := d.path + " holds " + cli.Count(len(d.Logs), "partition", "partitions")
	switch {
	case d.missing:
		c.addf(levelOK, "%s does not exist, and would be created", d.path)
	case d.locked:
		c.addf(levelWarning, "%s, and a running broker has locked it; stop that before you start this one", holds)
	case d.NeedsRecovery(d.lockLeft):
		c.addf(levelWarning, "%s, and was not shut down cleanly; start-up would first recover it", holds)
	default:
		c.addf(levelOK, "%s", holds)
	}
	c.describeJournal(d.journal)
	for _, log := range d.Logs {
		// A running broker may have deleted it since.
		if err := vfs.CheckWritable(log.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.addf(levelBroken, "%s would go offline (%v): give all that is in it to the user who runs the broker", d.path, err)
			break
		}
	}
}

func (c *checker) describeJournal(j repair.Journal) {
	for _, f := range j.Findings {
		if f.Damage {
			c.addf(levelWarning, "%s: %s", f.File, f.Problem)
		}
	}
	if j.Present+j.Missing == 0 {
		return
	}
	state := "is not empty"
	if j.Missing > 0 {
		state = "has " + cli.Bytes(j.MissingBytes) + " of records that the segments lack"
	}
	c.addf(levelWarning, "the journal of %s %s; start-up would apply it, but before Kafka or an earlier release starts, "+
		"run `millrace log apply %[1]s`", j.Path, state)
}

func (c *checker) checkIdentity(dirs []string) {
	identity, errs := preflight.ReadIdentity(vfs.OS{}, dirs)
	if !c.passes(errs...) || !c.passes(identity.Expect(config.ClusterID.Of(c.settings))) {
		return
	}
	c.identity = identity
	if !c.review.Holds(config.IDKeys) {
		return
	}
	switch id, err := identity.Broker(c.settings); {
	case !c.passes(err):
	case id == metaprops.NoBroker:
		c.addf(levelOK, "the broker would be given a new id")
	default:
		c.brokerID = id
		c.addf(levelOK, "the broker's id is %d", id)
	}
}
