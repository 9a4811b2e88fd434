package node

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

// askHealth returns nil with an error code.
func askHealth(tb testing.TB, to kmsg.Requestor, question health.Question) (*health.Report, int16) {
	tb.Helper()
	req := kmsg.NewPtrDescribeLogDirsRequest()
	question.AddTo(&req.UnknownTags)
	resp := ask[*kmsg.DescribeLogDirsResponse](tb, to, 4, req)
	report, err := health.ReportIn(&resp.UnknownTags)
	must(tb, err)
	return report, resp.ErrorCode
}

func (b *testBroker) readiness() (code int, status web.Status) {
	b.t.Helper()
	code, body := httpGet(b.t, b.HTTPAddr(), "/readyz")
	must(b.t, json.Unmarshal([]byte(body), &status))
	return code, status
}

// awaitFault waits until a fault is the broker's only one, and finds it everywhere that it should show.
func (b *testBroker) awaitFault(kind health.Kind, alert, next string) (fault health.Fault) {
	b.t.Helper()
	link := b.connect()
	var report *health.Report
	defer func() { b.t.Log("the last report:", report) }()
	eventually(b.t, "the fault "+string(kind)+" alone", func() bool {
		report, _ = askHealth(b.t, link, health.Question{})
		return len(report.Faults) == 1 && report.Faults[0].Kind == kind && strings.Contains(report.Faults[0].Next, next)
	})
	scraped := b.awaitMetrics(series{fmt.Sprintf(`millrace_faults{kind="%s"}`, kind): 1})
	if firing := firingAlerts(b.t, scraped); !slices.Contains(firing, alert) {
		b.t.Errorf("%s does not fire, but %v do", alert, firing)
	}
	code, status := b.readiness()
	wantEqual(b.t, "/readyz", []any{code, status.Degraded, status.Faults}, []any{http.StatusOK, true, map[health.Kind]int{kind: 1}})
	b.awaitConsole("/data/overview", fmt.Sprintf(`"faults":[{"kind":"%s"`, kind))
	return report.Faults[0]
}

func (b *testBroker) awaitNoFault() {
	b.t.Helper()
	eventually(b.t, "the faults to clear", func() bool {
		_, status := b.readiness()
		return status.Ready && !status.Degraded
	})
}

var (
	alertRule = regexp.MustCompile(`- alert: (\w+)\n *expr: (.*)`)
	aboveZero = regexp.MustCompile(`^(\w+)(?:\{(\w+)=~"(.*)"\})? > 0$`)
)

// firingAlerts evaluates the rules of the form "a > 0 or b{label=~...} > 0".
func firingAlerts(tb testing.TB, s scraped) (firing []string) {
	tb.Helper()
	rules, err := os.ReadFile(alertRules)
	must(tb, err)
	for _, rule := range alertRule.FindAllStringSubmatch(string(rules), -1) {
		for term := range strings.SplitSeq(rule[2], " or ") {
			if parts := aboveZero.FindStringSubmatch(term); parts != nil && s.anyAboveZero(parts[1], parts[2], parts[3]) {
				firing = append(firing, rule[1])
			}
		}
	}
	return firing
}

func (s scraped) anyAboveZero(metric, label, values string) bool {
	pattern := regexp.MustCompile(`^` + metric + `($|\{)`)
	if label != "" {
		pattern = regexp.MustCompile(`^` + metric + `\{` + label + `="(` + values + `)"`)
	}
	for name, value := range s.values {
		if value > 0 && pattern.MatchString(name) {
			return true
		}
	}
	return false
}

// placeAlone starts a lone broker, and writes three batches.
func placeAlone(t *testing.T, settings ...string) *testBroker {
	t.Helper()
	b := startBroker(t, append(settings, withHTTP)...)
	testCluster{b}.place(b.id)
	b.writePlaced("first", "second", "third")
	return b
}

// useMemoryDisk restarts a broker that has no logs yet on a disk that a test can fill or fail.
func (b *testBroker) useMemoryDisk(settings ...string) *memfs.FS {
	b.t.Helper()
	disk := memfs.New()
	b.disk = disk
	b.restartWith(append(settings, withHTTP)...)
	return disk
}

func (b *testBroker) placedFile(name string) string {
	return filepath.Join(b.dir, placed.String(), name)
}

// rot changes a value in the first segment, under the running broker.
func (b *testBroker) rot(value string) {
	b.t.Helper()
	path := b.placedFile("00000000000000000000.log")
	data, err := os.ReadFile(path)
	must(b.t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(b.t, err)
	_, err = file.WriteAt([]byte(strings.ToUpper(value)), int64(strings.Index(string(data), value)))
	must(b.t, err)
	must(b.t, file.Close())
}

// scrubNow returns the report with which a scrub ends.
func (b *testBroker) scrubNow() (report *health.Report) {
	b.t.Helper()
	link, question := b.connect(), health.Question{Scrub: &health.ScrubTicket{}}
	eventually(b.t, "the scrub to end", func() bool {
		report, _ = askHealth(b.t, link, question)
		question.Scrub = &report.Scrub.Ticket
		return report.Scrub.LogsDone == report.Scrub.Logs
	})
	return report
}

func TestAHealthyBrokerHasNoFaultAndRaisesNoAlert(t *testing.T) {
	b := placeAlone(t)
	wantEqual(t, "faults", b.scrubNow().Faults, []health.Fault{})
	wantEqual(t, "alerts", firingAlerts(t, b.scrape()), []string(nil))
	b.awaitNoFault()
}

func TestFaultOfDamageThatAScrubFinds(t *testing.T) {
	b := placeAlone(t)
	b.scrubNow() // an earlier pass must not be taken for the next
	b.rot("second")
	wantEqual(t, "found as the scrub ends", b.scrubNow().Counts, map[health.Kind]int{health.Damaged: 1})
	fault := b.awaitFault(health.Damaged, "MillraceLogDamaged", "millrace log repair --accept-loss "+b.placedFile(""))
	wantEqual(t, "the place", []any{fault.Dir, *fault.Partition, fault.Offsets.First}, []any{b.dir, placed, int64(1)})
	b.awaitMetrics(series{"millrace_scrub_damage_found_total": 1, "millrace_scrub_damage_mended_total": 0})
	other, _ := askHealth(t, b.connect(), health.Question{Topics: []string{"other"}})
	wantEqual(t, "faults of another topic", other.Faults, []health.Fault{})
}

func TestAScrubCountsTheDamageThatIsMended(t *testing.T) {
	c := startCluster(t, 2, append([]string{withHTTP}, quickFollowers...)...)
	c.place(1, 2)
	c[0].writePlaced("first", "second", "third")
	c[1].rot("second")
	ticket := c[1].scrubNow().Scrub.Ticket
	c[1].awaitMetrics(series{"millrace_scrub_damage_found_total": 1, "millrace_scrub_damage_mended_total": 1})
	report, _ := askHealth(t, c[1].connect(), health.Question{Scrub: &ticket})
	wantEqual(t, "mended, and faults", []int{int(report.Scrub.Mended), len(report.Faults)}, []int{1, 0})
}

func TestAScrubTakesInANewLogAndResetsTheAgeOfTheOldestPass(t *testing.T) {
	const age = "millrace_scrub_oldest_pass_age_seconds"
	b := placeAlone(t, "millrace.scrub.interval.ms=0")
	b.awaitAtLeast(age, 1)
	before := b.engine.ScrubStatus().OldestPass
	began := time.Now()
	question := health.Question{Scrub: &b.scrubNow().Scrub.Ticket}
	if after := b.engine.ScrubStatus().OldestPass; after > time.Since(began) {
		t.Errorf("the oldest pass went from %v to %v", before, after)
	}
	b.createTopic("later", 1)
	link := b.connect()
	eventually(t, "both logs to be checked", func() bool {
		report, _ := askHealth(t, link, question)
		return report.Scrub.LogsDone == 2
	})
}

func TestFaultOfALogThatIsSetAsideAndThenRepaired(t *testing.T) {
	b := placeAlone(t)
	b.stop()
	b.damage("second")
	b.start()
	b.awaitFault(health.SetAside, "MillraceStorageOffline", "millrace log repair")
	b.stop()
	b.repairLogs()
	b.start()
	b.awaitFault(health.Incomplete, "MillraceRecordsLost", b.placedFile(logdir.IncompleteFile))
	b.stop()
	must(t, os.Remove(b.placedFile(logdir.IncompleteFile)))
	b.start()
	b.awaitNoFault()
}

func TestFaultOfAShortLog(t *testing.T) {
	c := startCluster(t, 2, append([]string{withHTTP}, quickFollowers...)...)
	c.place(1, 2)
	c[0].writePlaced("first")
	c[1].stop()
	c[0].stop()
	must(t, os.WriteFile(c[1].placedFile(logdir.ShortFile), []byte("3"), 0o600))
	c[1].start()
	fault := c[1].awaitFault(health.Short, "MillraceRecordsLost", "copied again")
	wantEqual(t, "offsets", fault.Offsets, &kafka.Span{First: 1, Last: 2})
	c[0].start()
	c[1].awaitNoFault()
}

func TestFaultOfAFailedDirectory(t *testing.T) {
	c, used, _ := placeOnTwoDirs(t)
	c[0].writePlaced("a")
	must(t, os.Rename(used, filepath.Join(t.TempDir(), "unplugged")))
	produce(t, c[0].connect(), placed.Topic, 0, plainBatch("b"))
	c.awaitPlaced(2, 2)
	wantEqual(t, "the directory", c[0].awaitFault(health.DirOffline, "MillraceStorageOffline", "replace the disk").Dir, used)
}

func TestFaultOfAFullDisk(t *testing.T) {
	c := startCluster(t, 1)
	b := c[0]
	disk := b.useMemoryDisk("millrace.log.dir.reserve.bytes=10000000")
	c.place(1)
	disk.SetCapacity(9_000_000)
	wantEqual(t, "the directory", b.awaitFault(health.DiskFull, "MillraceDiskFull", "free some space").Dir, b.dir)
	disk.SetCapacity(0)
	b.awaitNoFault()
}

func TestFaultOfAStalledDirectory(t *testing.T) {
	c := startCluster(t, 1)
	b, disk := c[0], c[0].useStallingDisk()
	c.placeIn(stallingDir, placed.Topic, 1)
	b.awaitWritten(placed.Topic, "before")
	disk.freeze()
	stuck := b.produceLater(placed.Topic, plainBatch("stuck"))
	wantEqual(t, "the directory", b.awaitFault(health.Stalled, "MillraceDiskStalled", "look at the device").Dir, stallingDir)
	disk.thaw()
	<-stuck
	b.awaitNoFault()
}

func TestABrokerWhoseOnlyDirectoryStallsIsAliveAndNotReady(t *testing.T) {
	c := startCluster(t, 1)
	b, disk := c[0], c[0].useStallingDisk("log.dirs="+stallingDir)
	c.placeIn(stallingDir, placed.Topic, 1)
	b.awaitWritten(placed.Topic, "before")
	disk.freeze()
	stuck := b.produceLater(placed.Topic, plainBatch("stuck"))
	b.awaitStalled(true)
	ready, status := b.readiness()
	alive, _ := httpGet(t, b.HTTPAddr(), "/healthz")
	wantEqual(t, "/healthz and /readyz", []int{alive, ready}, []int{http.StatusOK, http.StatusServiceUnavailable})
	wantEqual(t, "the reason", status.Reason, "every log directory is stalled or offline")
	disk.thaw()
	<-stuck
	b.awaitNoFault()
}

func TestALeaderOnAFullDiskMakesWay(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	disk := c[0].useMemoryDisk("millrace.log.dir.reserve.bytes=10000000")
	c.place(1, 2)
	c[0].writePlaced("first")
	disk.SetCapacity(9_000_000)
	c[0].awaitFault(health.DiskFull, "MillraceDiskFull", "")
	wantCode(t, produce(t, c[0].connect(), placed.Topic, 0, plainBatch("refused")).ErrorCode, kerr.KafkaStorageError)
	c.awaitPlaced(2, 1, 2)
	c[1].writePlaced("second") // a follower may use half of the reserve
	c[0].awaitServed(0, "first", "second")
}

func TestFaultOfAnAbandonedLogWhoseLeadershipMoves(t *testing.T) {
	c := startCluster(t, 2, slices.Concat(quickFollowers, eagerCompaction)...)
	disk := c[0].useMemoryDisk()
	disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpRename && strings.Contains(path, ".swap") {
			return batch.ErrCorrupt // it is no shortage, and says nothing of the rest of the disk
		}
		return nil
	})
	c.place(1, 2)
	c.compactUntil("leadership to move", func() bool { return c[0].cluster.Partition(placed).Leader == 2 })
	c.awaitPlaced(2, 2)
	c[0].awaitFault(health.Abandoned, "MillraceStorageOffline", "restart the broker")
}

func TestFaultOfAMissingLog(t *testing.T) {
	b := placeAlone(t)
	b.stop()
	must(t, os.RemoveAll(b.placedFile("")))
	b.start()
	fault := b.awaitFault(health.Offline, "MillraceStorageOffline", "mount the disk")
	wantEqual(t, "the partition", *fault.Partition, placed)
	wantCode(t, testCluster{b}.elect(uncleanElection), nil)
	b.awaitNoFault()
}

func TestFaultOfAFollowerThatCannotCopy(t *testing.T) {
	c := startCluster(t, 2, append([]string{"replica.fetch.backoff.ms=10"}, quickFollowers...)...)
	disk := c[1].useMemoryDisk()
	c.place(1, 2)
	c[0].writePlaced("first")
	disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpWrite && strings.HasSuffix(path, ".log") {
			return syscall.ENOMEM
		}
		return nil
	})
	must(t, c.client(kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())).
		ProduceSync(t.Context(), &kgo.Record{Topic: placed.Topic, Value: []byte("second")}).FirstErr())
	fault := c[1].awaitFault(health.Stuck, "MillraceFollowerStuck", "millrace log verify --topic placed")
	wantEqual(t, "offsets", fault.Offsets, &kafka.Span{First: 1, Last: 1})
	disk.SetHook(nil)
	c[1].awaitNoFault()
}

// compactUntil writes to a compacted topic that rolls at every batch.
func (c testCluster) compactUntil(what string, holds func() bool) {
	t := c[0].t
	t.Helper()
	link := c[0].connect()
	eventually(t, what, func() bool {
		var keyed batch.Builder
		keyed.Add(time.Now().UnixMilli(), []byte("key"), make([]byte, 100))
		produce(t, link, placed.Topic, 0, keyed.Build())
		return holds()
	})
}

var eagerCompaction = []string{
	"log.cleanup.policy=compact", "log.segment.bytes=200", "log.cleaner.backoff.ms=10", "log.cleaner.min.cleanable.ratio=0",
}

func TestFaultOfALogThatCannotBeCompacted(t *testing.T) {
	c := startCluster(t, 1)
	disk := c[0].useMemoryDisk(eagerCompaction...)
	disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpCreate && strings.HasSuffix(path, ".cleaned") {
			return syscall.EMFILE
		}
		return nil
	})
	c.place(1)
	c.compactUntil("compaction to fail", func() bool { return strings.Contains(c[0].logged.String(), "compaction failed") })
	c[0].awaitFault(health.Uncleanable, "MillraceCompactionFailing", "tries again")
	disk.SetHook(nil)
	c[0].awaitNoFault()
}

func TestHealthTakesDescribeAndAScrubAlterToo(t *testing.T) {
	b := startBroker(t, guardedSettings...)
	alice, scrub := b.connectAsUser("alice"), health.Question{Scrub: &health.ScrubTicket{}}
	wantAnswer := func(question health.Question, want error) {
		t.Helper()
		report, code := askHealth(t, alice, question)
		wantCode(t, code, want)
		wantEqual(t, "there is a report", report != nil, want == nil)
	}
	wantAnswer(health.Question{}, kerr.ClusterAuthorizationFailed)
	b.grantOnly(clusterRight(kmsg.ACLOperationDescribe))
	wantAnswer(health.Question{}, nil)
	wantAnswer(scrub, kerr.ClusterAuthorizationFailed)
	b.grantOnly(clusterRight(kmsg.ACLOperationAlter))
	wantAnswer(scrub, nil)
}

func TestHTTPCountsTheFaultsThatItsCallerMayNotSee(t *testing.T) {
	anonymous, alice := startGuardedHTTP(t)
	b := alice.broker
	b.stop()
	must(t, os.WriteFile(filepath.Join(b.dir, "salaries-0", logdir.IncompleteFile), nil, 0o600))
	b.start()
	for _, v := range []visitor{anonymous, alice} {
		v.await("/data/overview", `"faults":[],"unlistedFaults":1`)
		v.await("/metrics", `millrace_faults{kind="incomplete"} 1`)
		v.wantNowhere(b.dir, "salaries")
	}
	visitor{broker: b, user: "bob", password: "bob"}.await("/data/overview", `"topic":"salaries"`)
}
