// Slowsync runs a command as if its disk were slower to sync, as a cloud disk is.
//
//	slowsync [-delay 2ms] command [argument...]
//	slowsync -probe directory
//
// A seccomp filter hands the command's syncs, and no other system call, to a second process. That holds each for the
// delay and then lets it go on. Syncs of different threads overlap. The command keeps slowsync's process id, and its
// CPU time does not include the second process. It takes Linux 5.19, and no privilege.
//
// With -probe it prints what a sync and an ordinary system call cost, to be compared with the same under slowsync.
package main

import (
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// A filter belongs to a thread, and so does the signal for a parent's death. Exec from the first thread keeps both.
func init() { runtime.LockOSThread() }

func main() {
	delay := flag.Duration("delay", 2*time.Millisecond, "what is added to each sync")
	probed := flag.String("probe", "", "time system calls in this `directory`, and run no command")
	supervising := flag.Bool("supervise", false, "be the second process")
	flag.Parse()
	var err error
	switch {
	case *supervising:
		const firstExtraFile = 3
		err = supervise(firstExtraFile, *delay)
	case *probed != "":
		err = probe(*probed)
	case flag.NArg() == 0:
		err = errors.New("name a command to run")
	default:
		err = run(flag.Args(), *delay)
	}
	if err != nil {
		log.Fatal("slowsync: ", err)
	}
}

func run(command []string, delay time.Duration) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	listener, err := interceptSyncs()
	if err != nil {
		return err
	}
	supervisor := exec.Command("/proc/self/exe", "-supervise", "-delay", delay.String())
	supervisor.ExtraFiles, supervisor.Stderr = []*os.File{listener}, os.Stderr
	// The supervisor ends with the last process that has the filter, so a thread without it must be the parent.
	started := make(chan error)
	go func() { started <- supervisor.Start() }()
	if err := <-started; err != nil {
		return err
	}
	return syscall.Exec(path, command, os.Environ())
}
