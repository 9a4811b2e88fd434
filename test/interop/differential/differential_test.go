//go:build integration

// Package differential sends the same requests to Apache Kafka and to
// Millrace, and compares the replies field by field. Kafka 3.9 is asked all that
// it has, and Kafka 4.4 the rest: see [suite].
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
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var seed = flag.Uint64("seed", 1, "seeds the records and the random histories")

func TestSameWire(t *testing.T) {
	zooKeeper, known := harness.StartZooKeeper(t), &catalogue{}
	c := newComparison(newCluster(t, "Kafka", harness.Kafka, zooKeeper, known), newCluster(t, "Millrace", harness.Millrace, zooKeeper, known))
	c.expected = slices.Concat(differences, newerVersions)
	c.allowed = c.expected
	c.start(t)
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
	kafka, millrace   *cluster
	allowed, expected []*difference      // those that may occur, and those of them that must
	due               []apiVersion       // what must be compared
	played            int                // scenarios; -run may leave some out
	compared          map[apiVersion]int // replies that both brokers gave
	occurred          map[*difference]bool
}

func newComparison(kafka, millrace *cluster) *comparison {
	return &comparison{kafka: kafka, millrace: millrace, compared: map[apiVersion]int{}, occurred: map[*difference]bool{}}
}

// start runs the first brokers, and finds the versions that both serve.
func (c *comparison) start(t *testing.T) {
	t.Helper()
	c.kafka.first.Launch()
	c.millrace.first.Start()
	c.kafka.first.AwaitReady()
	known, theirs := c.kafka.catalogue, advertised(t, c.kafka.first)
	known.oldest, known.newest = map[kmsg.Key]int16{}, map[kmsg.Key]int16{}
	for key, ours := range advertised(t, c.millrace.first) {
		api, shared := theirs[key]
		if shared {
			known.oldest[key], known.newest[key] = max(ours.MinVersion, api.MinVersion), min(ours.MaxVersion, api.MaxVersion)
		}
		if !known.kraft && inKafka3(key, 0) && ours.MaxVersion < api.MaxVersion {
			t.Errorf("%s is advertised up to v%d, and by Kafka up to v%d", key.Name(), ours.MaxVersion, api.MaxVersion)
		}
		// Each version is due in one of the two comparisons, whether or not that Kafka has it.
		for version := ours.MinVersion; version <= ours.MaxVersion; version++ {
			if inKafka3(key, version) != known.kraft {
				c.due = append(c.due, apiVersion{key, version})
			}
		}
	}
}

// inKafka3 reports whether Kafka 3.9 on ZooKeeper serves a version. It advertises two later keys, and refuses them.
func inKafka3(key kmsg.Key, version int16) bool {
	newest, known := kafka3.LookupMaxKeyVersion(key.Int16())
	return known && key <= kmsg.AllocateProducerIDs && version <= newest
}

var kafka3 = kversion.V3_9_0()

func advertised(t *testing.T, broker *harness.Broker) map[kmsg.Key]kmsg.ApiVersionsResponseApiKey {
	t.Helper()
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "differential", "1"
	resp, err := req.RequestWith(t.Context(), broker.Client())
	harness.Check(t, err)
	apis := map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for _, api := range resp.ApiKeys {
		apis[kmsg.Key(api.ApiKey)] = api
	}
	return apis
}

// rounds returns the versions of a scenario's keys that are due, or else one round.
func (c *comparison) rounds(sc scenario) (rounds []int16) {
	for _, api := range c.due {
		if slices.Contains(sc.keys, api.key) {
			rounds = append(rounds, api.version)
		}
	}
	if len(rounds) == 0 {
		return []int16{0}
	}
	slices.Sort(rounds)
	return slices.Compact(rounds)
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
			found := &findings{}
			defer found.report(t)
			for _, round := range c.rounds(sc) {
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
		if lines := c.unexplained(request, mismatches(want.reply, got.reply)); len(lines) > 0 {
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
	for _, api := range c.due {
		replies += c.compared[api]
		if c.compared[api] == 0 {
			t.Errorf("%s v%d is advertised, and was never compared", api.key.Name(), api.version)
		}
	}
	t.Logf("compared %d replies in %d versions of requests, with seed %d", replies, len(c.due), *seed)
	for _, d := range c.expected {
		if !c.occurred[d] {
			t.Errorf("the difference %q no longer occurs as %q with %q", d.subject, d.request, d.line)
		}
	}
}
