package harness

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// AwaitIdenticalReplicas waits until the brokers have the same bytes on disk for each of a topic's
// partitions, wherever each rolled its segments. No partition may be empty.
func AwaitIdenticalReplicas(tb testing.TB, brokers []*Broker, topic string, partitions int) {
	tb.Helper()
	for partition := range partitions {
		name := fmt.Sprint(topic, "-", partition)
		Eventually(tb, "the replicas of "+name+" to be identical", func() error {
			first := storedBytes(tb, filepath.Join(brokers[0].LogDir(), name))
			for _, b := range brokers[1:] {
				if other := storedBytes(tb, filepath.Join(b.LogDir(), name)); len(first) == 0 || !bytes.Equal(first, other) {
					return fmt.Errorf("the %d bytes of %s are not the %d of %s", len(first), brokers[0].name, len(other), b.name)
				}
			}
			return nil
		})
	}
}

func storedBytes(tb testing.TB, partitionDir string) (stored []byte) {
	tb.Helper()
	segments, err := filepath.Glob(filepath.Join(partitionDir, "*.log"))
	Check(tb, err)
	for _, path := range segments {
		data, err := os.ReadFile(path)
		Check(tb, err)
		stored = append(stored, data...)
	}
	return stored
}
