//go:build integration && linux

package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// round is what one load cost.
type round struct {
	load.Result
	spent
	anonymous, resident int
}

type spent struct {
	// cpu is the servers', less what JVMs spent on compiling. machineCPU has kernel threads and the load generator too.
	cpu, compiling, machineCPU time.Duration
}

func (s spent) since(before spent) spent {
	return spent{s.cpu - before.cpu, s.compiling - before.compiling, s.machineCPU - before.machineCPU}
}

// cold reports whether compiling took more than a tenth of the servers' time.
func (s spent) cold() bool { return 10*s.compiling > s.cpu+s.compiling }

// warm repeats a round while it is cold.
func warm(s side, take func() spent) {
	for began := time.Now(); take().cold(); {
		if time.Since(began) > *warmUp {
			fmt.Printf("  %v is still compiling\n", s)
			return
		}
	}
}

// target is servers that take load.
type target struct {
	b         *testing.B
	addrs     []string
	processes []*harness.Process
	// cluster is nil for the ceiling.
	cluster  *cluster
	profiled []*harness.Broker
}

func (c *cluster) target() target {
	t := target{b: c.b, addrs: harness.Addrs(c.brokers), cluster: c}
	for _, broker := range c.brokers {
		t.processes = append(t.processes, broker.Process)
	}
	return t
}

func (t target) spent() (s spent) {
	for _, p := range t.processes {
		s.cpu, s.compiling = s.cpu+p.CPU(), s.compiling+p.CompilerCPU()
	}
	proc, err := procfs.NewDefaultFS()
	harness.Check(t.b, err)
	stat, err := proc.Stat()
	harness.Check(t.b, err)
	all := stat.CPUTotal
	busy := time.Duration((all.User + all.Nice + all.System + all.IRQ + all.SoftIRQ) * float64(time.Second))
	return spent{cpu: s.cpu - s.compiling, compiling: s.compiling, machineCPU: busy - s.compiling}
}

func (t target) prepare(options load.Options) *load.Run {
	options.Brokers = t.addrs
	run, err := load.Prepare(t.b.Context(), options)
	harness.Check(t.b, err)
	return run
}

// measure warms that much memory first; see warmMemory.
func (t target) measure(options load.Options, warmBytes int64) round {
	run := t.prepare(options)
	defer run.Close()
	warmMemory(t.b, warmBytes)
	return t.timed(options, func() load.Result {
		result, err := run.Measure(t.b.Context(), nil)
		harness.Check(t.b, err)
		return result
	})
}

// timed returns what work cost the servers.
func (t target) timed(options load.Options, work func() load.Result) (r round) {
	defer t.startProfiles(options.Duration)()
	before := t.spent()
	r.Result = work()
	r.spent = t.spent().since(before)
	for _, p := range t.processes {
		usage := p.Usage()
		r.anonymous, r.resident = r.anonymous+usage.Anonymous, r.resident+usage.Resident
	}
	return r
}

// warmMemory touches as much page cache as a round will fill. On a virtual machine the first write to a page can
// cost several times the later ones.
func warmMemory(b *testing.B, bytes int64) {
	b.Helper()
	file, err := os.Create(filepath.Join(b.TempDir(), "warm"))
	harness.Check(b, err)
	for block := make([]byte, mib); bytes > 0; bytes -= mib {
		_, err := file.Write(block)
		harness.Check(b, err)
	}
	harness.Check(b, file.Close())
	harness.Check(b, os.Remove(file.Name()))
}

// deleteTopic returns once the data is gone, so that writing it back does not disturb the next round.
func (c *cluster) deleteTopic(topic string) {
	client := c.brokers[0].Client()
	defer client.Close()
	_, err := kadm.NewClient(client).DeleteTopic(c.b.Context(), topic)
	harness.Check(c.b, err)
	harness.Eventually(c.b, "the files of "+topic+" to go", func() error {
		if left := c.files(topic + "-*"); len(left) > 0 {
			return fmt.Errorf("%s is still there", left[0])
		}
		return nil
	})
}

// discard ends the brokers, and frees their disk.
func (c *cluster) discard() {
	for _, broker := range c.brokers {
		broker.Kill()
		harness.Check(c.b, os.RemoveAll(broker.LogDir()))
	}
}

// startCeiling returns a bare server with room for a load, and how to be rid of it.
func (bench *bench) startCeiling(m mode, options load.Options) (t target, discard func()) {
	b := bench.b
	addr, dir := harness.FreeAddr(b), b.TempDir()
	command := []string{
		bench.tool("ceiling"), "-listen", addr, "-dir", dir, fmt.Sprint("-sync=", m != notSyncing),
		"-partitions", fmt.Sprint(options.Partitions), "-bytes", fmt.Sprint(max(options.Bytes, gib) + gib),
	}
	if m == syncingSlowly {
		command = append(bench.slowed(), command...)
	}
	p := harness.StartProcess(b, command...)
	p.AwaitLog("listening")
	return target{b: b, addrs: []string{addr}, processes: []*harness.Process{p}}, func() {
		p.Kill()
		harness.Check(b, os.RemoveAll(dir))
	}
}
