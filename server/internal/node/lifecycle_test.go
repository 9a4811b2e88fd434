package node

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
)

func logged(b *testBroker, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(b.logged.String(), -1) {
		found = append(found, match[1])
	}
	return found
}

func controlRequests(b *testBroker) []string {
	return logged(b, `msg="request from the controller" request=(\w+)`)
}

func states(b *testBroker) []string { return logged(b, `msg="broker state" state=(\w+)`) }

func TestALoneBrokerHearsFromItsOwnController(t *testing.T) {
	b := startBroker(t)
	b.stop()
	wantEqual(t, "without topics", controlRequests(b), []string{"UpdateMetadata"})

	b.start()
	b.createTopic("orders", 3)
	b.stop()
	b.start()
	b.stop()
	wantEqual(t, "with topics", controlRequests(b), []string{"UpdateMetadata", "LeaderAndISR", "UpdateMetadata"})
}

func TestStatesComeInOrder(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	mustProduce(t, b.connect(), "orders", 0, "a", "b")
	b.crash()
	b.start()
	b.stop()
	wantEqual(t, "after a crash", states(b), []string{
		"Starting", "RecoveringFromUncleanShutdown", "RunningAsBroker", "PendingControlledShutdown", "BrokerShuttingDown", "NotRunning",
	})

	b.start()
	fetched := ask[*kmsg.FetchResponse](t, b.connect(), 12, fetchRequest("orders", 0))
	wantEqual(t, "records", valuesIn(t, fetched.Topics[0].Partitions[0].RecordBatches), []string{"a", "b"})
	b.stop()
	b.stop()
	wantEqual(t, "after a clean stop", states(b), []string{
		"Starting", "RunningAsBroker", "PendingControlledShutdown", "BrokerShuttingDown", "NotRunning",
	})
}

func TestIdentityIsGeneratedOnceAndKept(t *testing.T) {
	b := startBroker(t)
	id, cluster := b.id, b.clusterID
	if id != 1001 || len(cluster) != 22 {
		t.Fatalf("generated broker id %d and cluster id %q", id, cluster)
	}
	b.stop()
	b.start()
	file, _, err := metaprops.Read(vfs.OS{}, b.dir)
	must(t, err)
	wantEqual(t, "meta.properties", file, metaprops.File{BrokerID: id, ClusterID: cluster})
	described := ask[*kmsg.DescribeClusterResponse](t, b.connect(), 1, kmsg.NewPtrDescribeClusterRequest())
	if described.ClusterID != cluster || described.ControllerID != id || len(described.Brokers) != 1 || described.Brokers[0].NodeID != id {
		t.Errorf("DescribeCluster answered %+v", described)
	}
}

func TestProducerIDsAreNeverReused(t *testing.T) {
	b := startBroker(t)
	next := func() int64 {
		resp := ask[*kmsg.InitProducerIDResponse](t, b.connect(), 5, kmsg.NewPtrInitProducerIDRequest())
		wantCode(t, resp.ErrorCode, nil)
		return resp.ProducerID
	}
	ids := []int64{next(), next()}
	b.crash()
	b.start()
	wantEqual(t, "ids", append(ids, next()), []int64{0, 1, 1000})
}

func TestAFailedStartSaysWhatToChangeAndUndoesItself(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	other := startBroker(t)
	foreign := func(content string) string {
		dir := t.TempDir()
		must(t, os.WriteFile(metaprops.Path(dir), []byte(content), 0o600))
		return dir
	}

	b := startBroker(t)
	b.createTopic("orders", 1)
	b.stop()
	for setting, advice := range map[string]string{
		"listeners=PLAINTEXT://" + taken.Addr().String(): "change it in listeners",
		"log.dirs=" + filepath.Join(file, "logs"):        "log.dirs",
		"log.dirs=" + b.dir + "," + other.dir:            "log.dirs",
		"num.partitions=many":                            "num.partitions",
		"broker.id=7":                                    "belongs to broker 1001",

		"log.dirs=" + b.dir + "," + foreign("broker.id=5\n"):          "different brokers",
		"log.dirs=" + b.dir + "," + foreign("cluster.id=other\n"):     "different brokers",
		"log.dirs=" + b.dir + "," + foreign("version=1\nnode.id=1\n"): "KRaft",
	} {
		b.settings = []string{setting}
		if err := b.tryStart(); err == nil || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line that holds %q", setting, err, advice)
		}
	}

	b.settings = nil
	b.start()
	if strings.Contains(b.logged.String(), "RecoveringFromUncleanShutdown") {
		t.Error("a failed start made the last stop look unclean")
	}
	mustProduce(t, b.connect(), "orders", 0, "still here")
}

func TestLogsWithoutMetadataStopTheStart(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	b.stop()
	files, err := filepath.Glob(filepath.Join(b.dir, "*.db"))
	must(t, err)
	wantEqual(t, "store files", len(files), 1)
	must(t, os.Remove(files[0]))
	for range 2 {
		if err := b.tryStart(); err == nil || !strings.Contains(err.Error(), "millrace metadata rebuild") {
			t.Fatalf("got %v, want the commands that restore metadata", err)
		}
	}
}

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	b := startBroker(t,
		"listeners=OUTSIDE://127.0.0.1:0,INSIDE://127.0.0.1:0", "inter.broker.listener.name=INSIDE",
		"advertised.listeners=OUTSIDE://outside.invalid:19092,INSIDE://inside.invalid:29092",
		"listener.security.protocol.map=OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT")
	// This works only because a broker does not dial its own advertised address.
	b.createTopic("orders", 1)
	broker := ask[*kmsg.MetadataResponse](t, b.connect(), 12, kmsg.NewPtrMetadataRequest()).Brokers[0]
	if broker.Host != "outside.invalid" || broker.Port != 19092 {
		t.Errorf("advertised %s:%d", broker.Host, broker.Port)
	}
}
