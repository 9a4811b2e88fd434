// Package planted lists bugs that the fault runs and the simulation must be able to find.
// Each is a change to the source, which the go command applies as an overlay.
package planted

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Bug replaces the one place where a file has Sound by Broken.
type Bug struct {
	File, Sound, Broken string
}

const (
	replica     = "server/internal/replica/"
	coordinator = "server/internal/coordinator/"
	delivery    = "server/internal/delivery/"
	machine     = "controller/internal/machine/"
	producers   = "engine/internal/producers/"
)

// Bugs are all of them, by name.
var Bugs = map[string]Bug{
	"acknowledging before replication": {replica + "append.go", "opts.AllAcks && outcome.highWatermark <= w.Result.LastOffset", "false"},
	"truncating to the high watermark": {
		replica + "partition.go", "if err := log.Replica().BeginEpoch(epoch);",
		"_ = log.Replica().Truncate(log.Bounds().HighWatermark); if err := log.Replica().BeginEpoch(epoch);",
	},
	"not waiting for a joining member":     {replica + "isr/isr.go", " || l.proposes(f.ID) || l.aboutToJoin(f, now)", ""},
	"not noticing divergence":              {replica + "read.go", "epoch < at.LastFetchedEpoch || end < at.Offset", "false"},
	"trusting a restarted member":          {machine + "claims.go", "b.LastStop == znode.StopIntact ||", "true ||"},
	"electing the first log to report":     {machine + "comparison.go", "claimed && liveReported && len(m.awaited(p, best)) == 0", "true"},
	"committing without eligible replicas": {replica + "isr/isr.go", "!l.Enough(minISR) || l.othersEligible", "false"},
	"going by min.insync.replicas alone":   {replica + "isr/isr.go", " || l.othersEligible {", " {"},
	"skipping duplicate detection":         {producers + "check.go", "p.find(b); duplicate {", "p.find(b); false {"},
	"ignoring an abort marker":             {"engine/read.go", "if !s.HasAborts() {", "if true {"},

	"acknowledging before the leader's sync": {
		"engine/watermark.go", "offset = min(offset, l.committableLocked());", "offset = min(offset, l.end);",
	},
	"fetching before the follower's sync": {replica + "fetcher/fetcher.go", "err := follow.Sync();", "err := error(nil);"},

	"handing over before the revocation": {coordinator + "group/modern/assign.go", "g.kind == Consumer && owned.covers(surplus)", "false"},
	"finishing a record whose lock ends": {
		delivery + "window/acknowledge.go", "due(s) {", "due(s) { s.deliveries = int16(rules.Limit)",
	},
	"confirming a verdict before it is stored": {delivery + "partition.go", "return p.coveringSaveLocked(), nil", "return nil, nil"},

	// These are named after the scenario of the simulation that finds each.
	"damaged-log":        {"engine/replica.go", "return l.incomplete", "return false"},
	"long-absence":       {"engine/catchup.go", "l.sourceHold != from.Hold.ID", "false"},
	"late-write":         {producers + "check.go", " && !p.knowsSequence(b.ProducerEpoch())", ""},
	"late-offset-commit": {coordinator + "group/connections.go", "if req.Transaction == nil &&", "if req.Transaction != nil ||"},
	"late-end":           {coordinator + "txn/connections.go", "t.State != coordrecord.Ongoing", "t.State != coordrecord.Empty"},
	"late-markers":       {coordinator + "txn/marker_order.go", "w.Err = errMarkerInDoubt", ""},
	"recreated-topic":    {coordinator + "group/recreated.go", "return o.TopicID != origin.ID", "return false"},
}

// Overlay writes into dir a file for the go command's -overlay flag, which plants the bug in the module at root.
func (b Bug) Overlay(root, dir string) (path string, err error) {
	original, err := filepath.Abs(filepath.Join(root, b.File))
	if err != nil {
		return "", err
	}
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if count := strings.Count(string(source), b.Sound); count != 1 {
		return "", fmt.Errorf("%s has %q %d times; plant the bug anew", b.File, b.Sound, count)
	}
	changed, path := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(changed, []byte(strings.Replace(string(source), b.Sound, b.Broken, 1)), 0o600); err != nil {
		return "", err
	}
	listing, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: changed}})
	if err != nil {
		return "", err
	}
	return path, os.WriteFile(path, listing, 0o600)
}
