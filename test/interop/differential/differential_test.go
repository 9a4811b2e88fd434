//go:build integration

// Package differential sends the same requests to Apache Kafka 3.9 and to
// Millrace, and compares the replies field by field.
//
// A scenario is played on one cluster and then on the other, so that each side
// works with its own ids, and then the two transcripts are compared. To try
// other random histories:
//
//	go test -tags integration ./test/interop/differential -count 1 -seed 7
package differential

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var seed = flag.Uint64("seed", 1, "seeds the records and the random histories")

func TestSameWire(t *testing.T) {
	zooKeeper, known := harness.StartZooKeeper(t), &catalogue{}
	c := &comparison{
		kafka:    newCluster(t, "Kafka", harness.Kafka, zooKeeper, known),
		millrace: newCluster(t, "Millrace", harness.Millrace, zooKeeper, known),
		compared: map[apiVersion]int{},
		occurred: map[*difference]bool{},
	}
	c.kafka.first.Launch()
	c.millrace.first.Start()
	c.kafka.first.AwaitReady()
	known.newest = advertised(t, c.millrace.first)
	c.prepare(t, prepareFirstBroker)
	c.kafka.play(t, scenario{name: "catalogue", play: func(c *conn) {
		known.topicSettings, known.brokerSettings = c.settingsOf(ofTopic, c.createTopic(1).name), c.settingsOf(ofBroker, "1")
	}}, 0)

	// With one broker, replicas are not placed at random.
	alone := slices.Concat(clusterScenarios, logScenarios, topicScenarios, groupScenarios, transactionScenarios,
		settingsScenarios, accessScenarios, credentialScenarios, historyScenarios)
	c.run(t, alone)

	c.kafka.second.Launch()
	c.millrace.second.Launch()
	c.prepare(t, prepareSecondBroker)
	// The controller's requests come last, since they mislead the brokers.
	together := slices.Concat(replicaScenarios, controlScenarios)
	c.run(t, together)

	if c.played == len(alone)+len(together) {
		c.checkComplete(t)
	}
}

type apiVersion struct {
	key     kmsg.Key
	version int16
}

type comparison struct {
	kafka, millrace *cluster
	played          int                // scenarios; -run may leave some out
	compared        map[apiVersion]int // replies that both brokers gave
	occurred        map[*difference]bool
}

func advertised(t *testing.T, broker *harness.Broker) map[kmsg.Key]int16 {
	t.Helper()
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(t.Context(), broker.Client())
	harness.Check(t, err)
	newest := map[kmsg.Key]int16{}
	for _, api := range resp.ApiKeys {
		newest[kmsg.Key(api.ApiKey)] = api.MaxVersion
	}
	return newest
}

func (c *comparison) prepare(t *testing.T, play func(*conn)) {
	t.Helper()
	c.millrace.play(t, scenario{name: "prepare", play: play}, 0)
	c.kafka.play(t, scenario{name: "prepare", play: play}, 0)
}

func (c *cluster) play(t *testing.T, sc scenario, round int16) []step {
	t.Helper()
	s := &script{cluster: c, t: t, scenario: sc, round: round, rand: rand.New(rand.NewPCG(*seed, uint64(round))), aliased: map[string]int{}}
	defer func() {
		for _, conn := range s.conns {
			conn.hangUp()
		}
	}()
	sc.play(s.dial(c.first.Addr()))
	return s.steps
}

func (c *comparison) run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			var last int16
			for _, key := range sc.keys {
				last = max(last, c.millrace.newest[key])
			}
			found := &findings{}
			defer found.report(t)
			for round := range last + 1 {
				c.compare(t, c.kafka.play(t, sc, round), c.millrace.play(t, sc, round), found)
			}
			c.played++
		})
	}
}

func (c *comparison) compare(t *testing.T, kafka, millrace []step, found *findings) {
	t.Helper()
	for i := range max(len(kafka), len(millrace)) {
		if i == min(len(kafka), len(millrace)) || kafka[i].label != millrace[i].label {
			t.Fatalf("the two sides were sent different requests after %q", kafka[i-1].label)
		}
		want, got := kafka[i], millrace[i]
		if want.reply[connectionField] == "open" && got.reply[connectionField] == "open" {
			c.compared[apiVersion{want.key, want.version}]++
		}
		request := fmt.Sprintf("%s v%d: %s", want.key.Name(), want.version, want.label)
		if lines := unexplained(request, mismatches(want.reply, got.reply), c.occurred); len(lines) > 0 {
			found.add(want, lines)
		}
	}
}

// mismatches returns lines of the form "path: Kafka's value -> Millrace's value".
// Of an item that one side lacks, it leaves out the fields.
func mismatches(kafka, millrace fields) (lines []string) {
	if kafka[connectionField] != millrace[connectionField] {
		return []string{fmt.Sprintf("%s: %s -> %s", connectionField, outcome(kafka), outcome(millrace))}
	}
	both := maps.Clone(kafka)
	maps.Copy(both, millrace)
	lacking := "no path"
	for _, path := range slices.Sorted(maps.Keys(both)) {
		want, got := kafka[path], millrace[path]
		if want == got || strings.HasPrefix(path, lacking+".") {
			continue
		}
		if want == "" || got == "" {
			lacking = path
		}
		lines = append(lines, fmt.Sprintf("%s: %s -> %s", path, cmp.Or(want, "absent"), cmp.Or(got, "absent")))
	}
	return lines
}

// outcome sums a reply up in its first error code.
func outcome(reply fields) string {
	for _, path := range slices.Sorted(maps.Keys(reply)) {
		if strings.HasSuffix(path, "ErrorCode") && reply[path] != "0" {
			return reply[path]
		}
	}
	return reply[connectionField]
}

// findings has the first mismatch of each request, and the versions at which it has any.
type findings struct {
	requests []string
	lines    map[string][]string
	versions map[string][]int16
}

func (f *findings) add(at step, lines []string) {
	const shownLines = 8
	if f.lines == nil {
		f.lines, f.versions = map[string][]string{}, map[string][]int16{}
	}
	request := scriptedName.ReplaceAllString(at.key.Name()+": "+at.label, "*")
	if f.lines[request] == nil {
		f.requests, f.lines[request] = append(f.requests, request), lines[:min(len(lines), shownLines)]
	}
	f.versions[request] = slices.Compact(append(f.versions[request], at.version))
}

func (f *findings) report(t *testing.T) {
	t.Helper()
	for _, request := range f.requests {
		t.Errorf("v%v %s\n\t%s", f.versions[request], request, strings.Join(f.lines[request], "\n\t"))
	}
}

func (c *comparison) checkComplete(t *testing.T) {
	t.Helper()
	replies := 0
	for key, newest := range c.millrace.newest {
		for version := range newest + 1 {
			replies += c.compared[apiVersion{key, version}]
			if c.compared[apiVersion{key, version}] == 0 {
				t.Errorf("%s v%d is advertised, and was never compared", key.Name(), version)
			}
		}
	}
	t.Logf("compared %d replies in %d versions of requests, with seed %d", replies, len(c.compared), *seed)
	for _, d := range differences {
		if !c.occurred[d] {
			t.Errorf("the difference %q no longer occurs as %q with %q", d.subject, d.request, d.line)
		}
	}
}
