package modern

import (
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/assignor"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestBytesCoversWhatAGroupHolds(t *testing.T) {
	join := func(w *world, id, regex string, topics ...string) {
		req := Heartbeat{Caller: classic.Caller{MemberID: id}, Regex: &regex, Topics: topics, Owned: []kafka.PartitionID{}}
		if _, err := w.beat(t, req); err != nil {
			t.Fatal(err)
		}
	}
	for name, use := range map[string]func(*world){
		"a name that is repeated":    func(w *world) { join(w, "m", "", slices.Repeat([]string{"z"}, 100_000)...) },
		"partitions that it has had": func(w *world) { join(w, "m", "", "a"); join(w, "m", "", "z") },
		"an expression beside different names": func(w *world) {
			for i := range 60 {
				join(w, strconv.Itoa(i), `\d+`, "z"+strconv.Itoa(i))
			}
		},
	} {
		w := newWorld(Consumer)
		w.setTopic("a", 30_000)
		for i := range 1000 {
			w.topics[strconv.Itoa(i)] = assignor.Topic{ID: kafka.TopicID{0, byte(i), byte(i >> 8)}, Partitions: 1}
		}
		before := heapBytes()
		use(w)
		w.g.TakeOutput()
		const noise = 256 << 10
		if held := heapBytes() - before; held > w.g.Bytes()+noise {
			t.Errorf("with %s, the group holds %d bytes and counts %d", name, held, w.g.Bytes())
		}
	}
}
