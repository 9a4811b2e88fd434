package modern

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// crowd is a consumer group with ten partitions for each member, whose members own what they are given at once.
type crowd struct {
	*world
	b       *testing.B
	members []Heartbeat
}

func formCrowd(b *testing.B, size int) *crowd {
	b.Helper()
	c := &crowd{world: newWorld(Consumer), b: b}
	c.rules.MaxConsumers, c.interval = 2*size, time.Hour
	for _, name := range "abcdefghij" {
		c.setTopic(string(name), int32(size))
	}
	for range size {
		c.join()
	}
	c.interval = 0
	c.settle()
	return c
}

func (c *crowd) join() {
	req := Heartbeat{Topics: []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"}, Owned: []kafka.PartitionID{}}
	req.MemberID = strconv.Itoa(len(c.members))
	c.members = append(c.members, req)
	c.send(len(c.members) - 1)
}

func (c *crowd) send(i int) {
	req := &c.members[i]
	standing, err := c.beat(c.b, *req)
	if err != nil {
		c.b.Fatal(err)
	}
	req.Epoch, req.Topics, req.Owned, req.RebalanceTimeoutMs = standing.Epoch, nil, nil, -1
	if standing.Tell {
		req.Owned = append([]kafka.PartitionID{}, standing.Assignment...)
	}
	c.g.TakeOutput()
}

// settle takes three heartbeats of each: to be told, to give up, and to take.
func (c *crowd) settle() {
	for i := range 3 * len(c.members) {
		c.send(i % len(c.members))
	}
}

func BenchmarkHeartbeat(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			c := formCrowd(b, size)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				c.send(i % size)
			}
		})
	}
}

func BenchmarkJoinAndLeave(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			c := formCrowd(b, size)
			b.ReportAllocs()
			for b.Loop() {
				c.join()
				c.settle()
				c.members[size].Epoch = leaving
				c.send(size)
				c.members = c.members[:size]
				c.settle()
			}
		})
	}
}
