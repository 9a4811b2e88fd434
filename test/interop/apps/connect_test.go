//go:build interop

package apps

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// worker is a process of Kafka Connect in distributed mode.
type worker struct {
	*harness.Process
	addr string
}

func startWorker(t *testing.T, c cluster) worker {
	t.Helper()
	const converter = "org.apache.kafka.connect.storage.StringConverter"
	addr := harness.FreeAddr(t)
	settings := tempFile(t, harness.Settings{
		"bootstrap.servers": c.servers, "group.id": "connect", "listeners": "http://" + addr, "plugin.discovery": "service_load",
		"key.converter": converter, "value.converter": converter,
		"config.storage.topic": "connect-configs", "offset.storage.topic": "connect-offsets", "status.storage.topic": "connect-status",
		"exactly.once.source.support": "enabled", "offset.flush.interval.ms": "500", "scheduled.rebalance.max.delay.ms": "0",
		"consumer.isolation.level": "read_committed", "consumer.session.timeout.ms": "10000",
	}.String())
	return worker{harness.StartProcess(t, applications(t).Tool(t, "org.apache.kafka.connect.cli.ConnectDistributed", settings).Args...), addr}
}

// await repeats a call of the REST API until it succeeds with want in its answer.
func (w worker) await(t *testing.T, method, path string, body harness.Settings, want string) {
	t.Helper()
	content, err := json.Marshal(body)
	harness.Check(t, err)
	client := http.Client{Timeout: harness.Patience}
	harness.Eventually(t, method+" "+path, func() error {
		req, err := http.NewRequestWithContext(t.Context(), method, "http://"+w.addr+path, bytes.NewReader(content))
		harness.Check(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		answer, err := io.ReadAll(resp.Body)
		if resp.StatusCode >= http.StatusMultipleChoices || !strings.Contains(string(answer), want) {
			err = fmt.Errorf("%s: %s", resp.Status, answer)
		}
		return errors.Join(err, resp.Body.Close())
	})
}

func TestConnectCopiesAFileAndFailsOver(t *testing.T) {
	const topic = "copied"
	c := startMillrace(t)
	c.brokers[0].CreateTopic(topic, 1, 3, nil)
	source, sink := tempFile(t, ""), tempFile(t, "")
	var lines []string
	copyMore := func() {
		more := numberedLines(len(lines), 1000)
		lines = append(lines, more...)
		file, err := os.OpenFile(source, os.O_WRONLY|os.O_APPEND, 0)
		harness.Check(t, err)
		_, err = fmt.Fprintln(file, strings.Join(more, "\n"))
		harness.Check(t, errors.Join(err, file.Close()))

		var values []string
		for _, r := range c.readCommitted(t, topic, len(lines)) {
			values = append(values, string(r.Value))
		}
		if !slices.Equal(values, lines) {
			t.Fatalf("the topic's %d records are not the file's %d lines", len(values), len(lines))
		}
		harness.Eventually(t, "the sink to write every line", func() error {
			text, err := os.ReadFile(sink)
			// A sink is at least once: it repeats what it had not committed.
			written := slices.Compact(slices.Sorted(strings.SplitSeq(strings.TrimSpace(string(text)), "\n")))
			if err == nil && !slices.Equal(written, slices.Sorted(slices.Values(lines))) {
				err = fmt.Errorf("it has %d of %d", len(written), len(lines))
			}
			return err
		})
	}

	first := startWorker(t, c)
	first.await(t, http.MethodPut, "/connectors/source/config", harness.Settings{
		"connector.class": "FileStreamSource", "file": source, "topic": topic, "exactly.once.support": "required",
	}, `"name":"source"`)
	first.await(t, http.MethodPut, "/connectors/sink/config", harness.Settings{
		"connector.class": "FileStreamSink", "file": sink, "topics": topic,
	}, `"name":"sink"`)
	copyMore()

	// The second worker learns of the connectors, and how far they have come, only from the brokers.
	second := startWorker(t, c)
	second.await(t, http.MethodGet, "/connectors/source/status", nil, `"state":"RUNNING"`)
	first.Kill()
	copyMore()
	for _, connector := range []string{"source", "sink"} {
		second.await(t, http.MethodGet, "/connectors/"+connector+"/tasks/0/status", nil, `"state":"RUNNING","worker_id":"`+second.addr)
	}
}
