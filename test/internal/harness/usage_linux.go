package harness

import (
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Usage is what a process holds of the machine. Memory is in bytes.
type Usage struct {
	// Resident includes mapped files, and Anonymous only heap and stacks.
	Resident, PeakResident, Anonymous int
	Descriptors, Mappings             int
}

func (p *Process) proc() procfs.Proc {
	p.tb.Helper()
	proc, err := procfs.NewProc(p.PID())
	Check(p.tb, err)
	return proc
}

// Usage looks at a running process.
func (p *Process) Usage() Usage {
	p.tb.Helper()
	status, err := p.proc().NewStatus()
	Check(p.tb, err)
	descriptors, err := p.proc().FileDescriptorsLen()
	Check(p.tb, err)
	mappings, err := p.proc().ProcMaps()
	Check(p.tb, err)
	return Usage{
		Resident: int(status.VmRSS), PeakResident: int(status.VmHWM), Anonymous: int(status.RssAnon),
		Descriptors: descriptors, Mappings: len(mappings),
	}
}

// CPU returns the user and system time of the current life. It reads the
// process's clock, as clock_getcpuclockid(3) names it, because /proc counts only hundredths of a second.
func (p *Process) CPU() time.Duration {
	p.tb.Helper()
	const schedulerClock = 2
	var spent unix.Timespec
	Check(p.tb, unix.ClockGettime(int32(^p.PID()<<3|schedulerClock), &spent))
	return time.Duration(spent.Nano())
}

// CompilerCPU returns the part of [Process.CPU] that a JVM has spent on compiling.
func (p *Process) CompilerCPU() (spent time.Duration) {
	p.tb.Helper()
	threads, err := procfs.AllThreads(p.PID())
	Check(p.tb, err)
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, "Compiler") { // others may end meanwhile
			spent += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	return spent
}
