package harness

import (
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	added   []string // to the class path
}

// The last release with ZooKeeper, which is the default everywhere, and the newest.
var (
	Release3 = newRelease("3.9.2")
	Release4 = newRelease("4.4.0")
)

// JVM flags: those that favour a quick start, and those of Kafka's scripts.
var (
	quickStart = []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	fullSpeed  = []string{
		"-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
		"-XX:-UseDynamicNumberOfCompilerThreads", // CompilerCPU cannot see threads that have ended
	}
)

func newRelease(version string) Release {
	return Release{Version: version, home: sync.OnceValues(func() (string, error) {
		return fetchJars("kafka", version, file{"pom.xml", pom}, file{"log4j.properties", log4j})
	})}
}

// fetchJars returns a folder whose libs has the dependencies of the pom.xml among files.
func fetchJars(name, kafkaVersion string, files ...file) (string, error) {
	return install(name+"-"+kafkaVersion, files, func(dir string) error {
		mvn, err := lookUp("mvn", "maven")
		if err != nil {
			return err
		}
		const copyJars = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
		return runIn(dir, mvn, "-q", "-B", copyJars, "-DoutputDirectory=libs", "-Dkafka.version="+kafkaVersion)
	})
}

// WithJars adds the dependencies of a pom.xml, in which ${kafka.version} is the release's.
func (r Release) WithJars(tb testing.TB, pomPath string) Release {
	tb.Helper()
	dir, err := fetchJars("jars", r.Version, readFiles(tb, pomPath)...)
	Check(tb, err)
	r.added = append(slices.Clip(r.added), filepath.Join(dir, "libs", "*"))
	return r
}

// WithProgram compiles a Java source file against the release, and adds its classes.
func (r Release) WithProgram(tb testing.TB, source string) Release {
	tb.Helper()
	name := filepath.Base(source)
	dir := Install(tb, name+"-"+r.Version, []string{source},
		[]string{Require(tb, "javac", "default-jdk-headless"), "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", r.classPath(tb), name})
	r.added = append(slices.Clip(r.added), dir)
	return r
}

func (r Release) classPath(tb testing.TB) string {
	tb.Helper()
	home, err := r.home()
	Check(tb, err)
	return strings.Join(append([]string{home, filepath.Join(home, "libs", "*")}, r.added...), string(os.PathListSeparator))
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
	return slices.Concat([]string{program}, flags,
		[]string{"-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-Dlog.level=" + logLevel, "-cp", r.classPath(tb), class}, args)
}

// java returns a command line for a class of Kafka 3.9's or ZooKeeper's.
func java(tb testing.TB, logLevel, class string, args ...string) []string {
	tb.Helper()
	return Release3.java(tb, quickStart, logLevel, class, args...)
}
