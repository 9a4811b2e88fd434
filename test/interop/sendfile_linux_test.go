//go:build integration

package interop

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// finishedCall matches a line of strace's that ends a call, resumed or not, with a count.
var finishedCall = regexp.MustCompile(`(?m)^\d+ +(?:<\.\.\. )?(\w+).* = (\d+)$`)

func TestSendfileCarriesALargeFetch(t *testing.T) {
	t.Parallel()
	const topic = "large"
	c := newCorpus(t, 1_000_000)
	broker := harness.StartBroker(t, harness.Millrace, nil)
	broker.CreateTopic(topic, 1, 1, nil)
	kcatClient{}.send(t, broker.Addr(), topic, batch.None, c)
	broker.Stop()
	stored := 0
	storedBatches(t, broker.LogDir(), topic, func(b batch.Batch) { stored += len(b) })

	tracePath := filepath.Join(t.TempDir(), "trace")
	// With -D the broker stays our child, and so gets our signals.
	broker.Wrapper = []string{
		harness.Require(t, "strace", "strace"), "-D", "-f", "-s", "0", "-o", tracePath,
		"-e", "trace=sendfile,write,writev,sendto,sendmsg",
	}
	broker.Start()
	broker.AwaitTopics(topic)
	c.compare(t, kcatClient{}.read(t, broker.Addr(), topic, c.lines))
	broker.Stop()

	lastLine := regexp.MustCompile(`(?m)^` + strconv.Itoa(broker.PID()) + ` +\+\+\+ exited`)
	var trace []byte
	harness.Eventually(t, "strace to finish", func() (err error) {
		if trace, err = os.ReadFile(tracePath); err == nil && !lastLine.Match(trace) {
			err = errors.New("the broker's exit is not in the trace")
		}
		return err
	})
	sent, copied := 0, 0
	for _, call := range finishedCall.FindAllStringSubmatch(string(trace), -1) {
		count, err := strconv.Atoi(call[2])
		harness.Check(t, err)
		if strings.HasPrefix(call[1], "sendfile") {
			sent += count
		} else {
			copied += count
		}
	}
	t.Logf("%d bytes are stored; sendfile carried %d and all other writes %d", stored, sent, copied)
	if sent < stored*99/100 || copied > stored/100 {
		t.Error("the records were copied")
	}
}
