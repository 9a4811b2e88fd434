//go:build integration

package swap

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// A program that knows no resume points writes the indexes anew, so the point must not outlive it.
func TestOthersRemoveAResumePoint(t *testing.T) {
	const topic = "busy"
	c := crash(t, harness.StartZooKeeper(t))
	c.start(millrace)
	c.broker.CreateTopic(topic, 1, 1, nil)
	point := segment.Path(filepath.Join(c.broker.LogDir(), topic+"-0"), 0, logdir.ResumeSuffix)
	load := func(size string) {
		c.broker.AwaitTopics(topic)
		harness.MillraceTool(t, "bench", "produce", "--brokers", c.broker.Addr(), "--topic", topic, "--idempotent", "--size", size).Must()
	}
	load("96MiB")
	for _, other := range []program{kafka3, earlierRelease(t)} {
		harness.Eventually(t, "a resume point", func() error {
			_, err := os.Stat(point)
			return err
		})
		c.broker.Kill()
		c.start(other)
		if _, err := os.Stat(point); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("%s has left the resume point: %v", other.name, err)
		}
		load("1MiB")
		c.broker.Kill()
		c.start(millrace)
		c.want(c.acknowledged)
	}
	c.broker.Stop()
	harness.MillraceTool(t, "log", "verify", c.broker.LogDir()).Must()
}
