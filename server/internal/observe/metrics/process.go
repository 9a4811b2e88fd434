package metrics

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/vfs"
)

var processStart = time.Now()

// writeProcess uses the names of Prometheus's own clients. A figure that the system does not give is left out.
func writeProcess(p *page) {
	p.gauge("process_start_time_seconds", "When the process started, in Unix time.").is(processStart.Unix())

	cpu := p.counter("process_cpu_seconds_total", "User and system CPU time.")
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil {
		cpu.addSeconds("", time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds())
	}

	resident := p.gauge("process_resident_memory_bytes", "Resident memory, with the mapped pages of logs. Linux only.")
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		var virtualPages, residentPages int64
		if _, err := fmt.Sscan(string(statm), &virtualPages, &residentPages); err == nil {
			resident.is(residentPages * int64(os.Getpagesize()))
		}
	}

	open := p.gauge("process_open_fds", "Open files and sockets.")
	if n, err := countDescriptors(); err == nil {
		open.is(n)
	}
	p.gauge("process_max_fds", "The limit on open files and sockets.").is(int64(vfs.DescriptorLimit()))

	p.gauge("go_goroutines", "Goroutines.").is(int64(runtime.NumGoroutine()))
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	p.gauge("go_memstats_heap_alloc_bytes", "Heap memory in objects, live or not yet collected.").is(int64(heap[0].Value.Uint64()))
}

func countDescriptors() (int64, error) {
	// Since Linux 6.2 the size is their number, which saves listing many thousands.
	if info, err := os.Stat("/proc/self/fd"); err == nil && info.Size() > 0 {
		return info.Size(), nil
	}
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return 0, err
	}
	defer func() { _ = dir.Close() }() // it was only read
	names, err := dir.Readdirnames(0)
	return int64(len(names)), err
}
