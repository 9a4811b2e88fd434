//go:build integration

// Package clients takes the Kafka clients of several languages through one story.
package clients

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestClients(t *testing.T) {
	settings := harness.BriskGroups()
	maps.Copy(settings, harness.Settings{
		"auto.create.topics.enable":            "false",
		"group.initial.rebalance.delay.ms":     "0",
		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",
	})
	addr := harness.StartBroker(t, harness.Millrace, settings).Addr()
	drivers := map[string]func(*testing.T) []string{
		"java-3":          func(t *testing.T) []string { t.Helper(); return javaDriver(t, harness.Release3) },
		"java-4":          func(t *testing.T) []string { t.Helper(); return javaDriver(t, harness.Release4) },
		"confluent-kafka": func(t *testing.T) []string { t.Helper(); return pythonDriver(t, "confluent_driver.py") },
		"kafka-python":    func(t *testing.T) []string { t.Helper(); return pythonDriver(t, "kafka_python_driver.py") },
		"kafkajs":         kafkaJSDriver,
		"sarama":          func(t *testing.T) []string { t.Helper(); return goDriver(t, "sarama") },
	}
	for name, commandLine := range drivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tellStory(t, addr, name, harness.StartDialogue(t, append(commandLine(t), addr)...))
		})
	}
	for _, library := range []string{"java-4", "confluent-kafka"} {
		name := library + newProtocolSuffix
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tellStory(t, addr, name, harness.StartDialogue(t, append(drivers[library](t), addr, "group.protocol=consumer")...))
		})
	}
	t.Run("franz-go", func(t *testing.T) {
		t.Parallel()
		tellStory(t, addr, "franz-go", franzDriver{addr: addr})
	})
	t.Run("kcat", func(t *testing.T) {
		t.Parallel()
		tellKcatsStory(t, addr)
	})
}

func javaDriver(t *testing.T, release harness.Release) []string {
	t.Helper()
	return release.WithProgram(t, "testdata/Driver.java").Tool(t, "Driver").Args
}

func pythonDriver(t *testing.T, script string) []string {
	t.Helper()
	const python = "venv/bin/python"
	dir := harness.Install(t, "python", []string{"testdata/requirements.txt"},
		[]string{harness.Require(t, "python3", "python3-venv"), "-m", "venv", "venv"},
		[]string{python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--requirement", "requirements.txt"})
	return []string{filepath.Join(dir, python), "-B", "-X", "utf8", filepath.Join("testdata", script)}
}

func kafkaJSDriver(t *testing.T) []string {
	t.Helper()
	node := harness.Require(t, "node", "nodejs")
	dir := harness.Install(t, "kafkajs", []string{"testdata/package.json", "testdata/driver.js"},
		[]string{harness.Require(t, "npm", "npm"), "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"})
	return []string{node, filepath.Join(dir, "driver.js")}
}

// goDriver builds a module of its own, which keeps its libraries out of the broker's.
func goDriver(t *testing.T, name string) []string {
	t.Helper()
	sources, err := filepath.Glob(filepath.Join("testdata", name, "*"))
	harness.Check(t, err)
	dir := harness.Install(t, name, sources, []string{"go", "build", "-buildvcs=false", "-o", "driver"})
	return []string{filepath.Join(dir, "driver")}
}
