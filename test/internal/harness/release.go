package harness

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

var (
	//go:embed pom.xml
	pom []byte
	//go:embed log4j.properties
	log4j []byte
)

// Release is a version of Apache Kafka, whose jars are fetched when first used.
type Release struct {
	Version string
	home    func() (string, error)
}

// The last release with ZooKeeper, which is the default everywhere, and the newest.
var Release3, Release4 = newRelease("3.9.2"), newRelease("4.4.0")

// JVM flags: those that favour a quick start, and those of Kafka's scripts.
var (
	quickStart = []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	fullSpeed  = []string{
		"-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	}
)

func newRelease(version string) Release {
	return Release{Version: version, home: sync.OnceValues(func() (string, error) {
		// The name covers the inputs, so that a change to them fetches anew.
		name := fmt.Sprintf("kafka-%s-%.4x", version, sha256.Sum256(slices.Concat(pom, log4j)))
		return prepare(name, func(_, home string) error { return fetchKafka(version, home) })
	})}
}

func fetchKafka(version, home string) error {
	if _, err := os.Stat(home); err == nil {
		return nil
	}
	mvn, err := lookUp("mvn", "maven")
	if err != nil {
		return err
	}
	draft := home + ".partial"
	if err := errors.Join(
		os.RemoveAll(draft),
		os.Mkdir(draft, 0o755),
		os.WriteFile(filepath.Join(draft, "pom.xml"), pom, 0o644),
		os.WriteFile(filepath.Join(draft, "log4j.properties"), log4j, 0o644),
	); err != nil {
		return err
	}
	const copyJars = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
	if err := runIn(draft, mvn, "-q", "-B", copyJars, "-DoutputDirectory=libs", "-Dkafka.version="+version); err != nil {
		return err
	}
	return os.Rename(draft, home)
}

// Tool prepares one of the release's tools, given by its main class.
func (r Release) Tool(tb testing.TB, class string, args ...string) *Command {
	tb.Helper()
	return NewCommand(tb, r.java(tb, quickStart, "WARN", class, args...)...)
}

// FullSpeedTool is [Release.Tool] for a tool that makes load.
func (r Release) FullSpeedTool(tb testing.TB, class string, args ...string) *Command {
	tb.Helper()
	return NewCommand(tb, r.java(tb, fullSpeed, "WARN", class, args...)...)
}

func (r Release) java(tb testing.TB, flags []string, logLevel, class string, args ...string) []string {
	tb.Helper()
	program := Require(tb, "java", "default-jre-headless")
	home, err := r.home()
	Check(tb, err)
	classPath := home + string(os.PathListSeparator) + filepath.Join(home, "libs", "*")
	return slices.Concat([]string{program}, flags,
		[]string{"-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-Dlog.level=" + logLevel, "-cp", classPath, class}, args)
}

// java returns a command line for a class of Kafka 3.9's or ZooKeeper's.
func java(tb testing.TB, logLevel, class string, args ...string) []string {
	tb.Helper()
	return Release3.java(tb, quickStart, logLevel, class, args...)
}
