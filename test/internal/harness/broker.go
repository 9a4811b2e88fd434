package harness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Settings are the lines of a properties file.
type Settings map[string]string

func (s Settings) String() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(&text, "%s=%s\n", key, strings.ReplaceAll(s[key], `\`, `\\`))
	}
	return text.String()
}

// Program is an implementation of the broker.
type Program int

// The brokers that the harness can run.
const (
	Millrace Program = iota
	Kafka            // Apache Kafka 3.9, which needs zookeeper.connect
	Kafka2           // Apache Kafka 2.8, likewise
	Kafka4           // see [NewKRaftCluster]
)

// release2 has the oldest protocol that Millrace speaks to other brokers.
var release2 = newRelease("2.8.2")

// Broker is a broker process that keeps its address and directory across
// restarts. Its fields may be changed between lives.
type Broker struct {
	*Process
	Program  Program
	Settings Settings
	// Wrapper precedes the command line, and must exec it: prlimit, nsenter.
	Wrapper []string
	// JavaOptions, such as -Dname=value, are given to either program; see [WithJavaOptions].
	JavaOptions []string
	// Binary is a build of Millrace to run in place of the ordinary one.
	Binary string
	// FullSpeed runs Kafka as its start script does, for measurements, and has it log only warnings.
	FullSpeed bool

	addr, dir string
}

// NewBroker prepares a broker with a plaintext listener and an empty log
// directory. settings override that.
func NewBroker(tb testing.TB, program Program, settings Settings) *Broker {
	tb.Helper()
	b := &Broker{Program: program, addr: FreeAddr(tb), dir: tb.TempDir()}
	b.Process = newProcess(tb, strings.TrimSpace("broker "+settings["broker.id"])+" at "+b.addr, b.dir)
	b.Settings = Settings{
		"listeners": "PLAINTEXT://" + b.addr,
		"log.dirs":  filepath.Join(b.dir, "data"),
	}
	maps.Copy(b.Settings, settings)
	return b
}

// StartBroker returns a new broker that is ready.
func StartBroker(tb testing.TB, program Program, settings Settings) *Broker {
	tb.Helper()
	b := NewBroker(tb, program, settings)
	b.Start()
	return b
}

// Addrs returns the brokers' addresses.
func Addrs(brokers []*Broker) []string {
	addrs := make([]string, len(brokers))
	for i, b := range brokers {
		addrs[i] = b.addr
	}
	return addrs
}

// Addr returns the address of the plaintext listener. A test that sets
// listeners itself must keep this one among them.
func (b *Broker) Addr() string { return b.addr }

// LogDir returns the first log directory.
func (b *Broker) LogDir() string {
	first, _, _ := strings.Cut(b.Settings["log.dirs"], ",")
	return first
}

// PropertiesFile writes the settings to a file and returns its path.
func (b *Broker) PropertiesFile() string {
	b.tb.Helper()
	path := filepath.Join(b.dir, "server.properties")
	writeFile(b.tb, path, b.Settings.String())
	return path
}

// Launch starts the process and does not wait for it.
func (b *Broker) Launch() {
	b.tb.Helper()
	b.launch(slices.Concat(b.Wrapper, WithJavaOptions(b.JavaOptions, b.command()...)))
}

const httpListener = "millrace.http.listener"

func (b *Broker) command() []string {
	b.tb.Helper()
	if b.Program == Millrace {
		command := []string{cmp.Or(b.Binary, MillraceBinary(b.tb)), "serve", b.PropertiesFile()}
		if _, chosen := b.Settings[httpListener]; !chosen { // not in Settings, which Kafka may read next
			command = append(command, "--override", httpListener+"=127.0.0.1:0")
		}
		return command
	}
	release := map[Program]Release{Kafka2: release2, Kafka: Release3, Kafka4: Release4}[b.Program]
	if b.FullSpeed {
		flags := append([]string{"-Xms1G", "-Xmx1G"}, fullSpeed...)
		return release.java(b.tb, flags, "WARN", "kafka.Kafka", b.PropertiesFile())
	}
	// The cleaner's default buffer would take a quarter of the heap.
	const smallCleaner = "log.cleaner.dedupe.buffer.size=8388608"
	return release.java(b.tb, quickStart, "INFO", "kafka.Kafka", b.PropertiesFile(), "--override", smallCleaner)
}

// Start starts the process and waits until it is ready.
func (b *Broker) Start() {
	b.tb.Helper()
	b.Launch()
	b.AwaitReady()
}

// AwaitReady waits until the broker's Metadata answer lists the broker itself.
func (b *Broker) AwaitReady() {
	b.tb.Helper()
	b.awaitListing(b.addr)
}

func (b *Broker) awaitListing(addrs ...string) {
	b.tb.Helper()
	b.await(fmt.Sprint("to list ", addrs), func() error {
		listed, err := b.ListedBrokers()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(addrs, func(addr string) bool { return !slices.Contains(listed, addr) }) {
			return fmt.Errorf("it lists %v", listed)
		}
		return nil
	})
}

// ListedBrokers makes one attempt to get the addresses in the broker's Metadata answer.
func (b *Broker) ListedBrokers() ([]string, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.addr))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would mean all
	response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return nil, err
	}
	var addrs []string
	for _, listed := range response.Brokers {
		addrs = append(addrs, fmt.Sprint(listed.Host, ":", listed.Port))
	}
	return addrs, nil
}

// Stop shuts the broker down with SIGTERM, and fails the test unless it ends
// as it should.
func (b *Broker) Stop() {
	b.tb.Helper()
	const javaAfterSIGTERM = 143
	if status := b.Process.Stop(); status != 0 && (b.Program == Millrace || status != javaAfterSIGTERM) {
		b.tb.Fatalf("%s: %v after SIGTERM", b.name, b.cmd.ProcessState)
	}
}

// Client returns a franz-go client of this broker; see [NewClient].
func (b *Broker) Client(options ...kgo.Opt) *kgo.Client {
	b.tb.Helper()
	return NewClient(b.tb, []string{b.addr}, options...)
}

// ByName keeps a client to the versions that name their topics, for requests that a test makes by hand.
func ByName() kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 12)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	return kgo.MaxVersions(versions)
}

// NewClient returns a franz-go client that is quick to notice a change of
// leader, and is closed when the test ends.
func NewClient(tb testing.TB, seeds []string, options ...kgo.Opt) *kgo.Client {
	tb.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.UnknownTopicRetries(400), // at this pace, the default would give a broker a fifth of a second to hear of a topic
	}, options...)...)
	Check(tb, err)
	tb.Cleanup(client.Close)
	return client
}
