package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// probe prints the median nanoseconds of a write with RWF_DSYNC, a write and fdatasync, and a write alone.
func probe(dir string) (err error) {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	fd, block := int(file.Fd()), [][]byte{make([]byte, 4096)}
	write := func(flags int) error {
		_, err := unix.Pwritev2(fd, block, 0, flags)
		return err
	}
	for _, call := range []func() error{
		func() error { return write(unix.RWF_DSYNC) },
		func() error { return errors.Join(write(0), unix.Fdatasync(fd)) },
		func() error { return write(0) },
	} {
		times := make([]time.Duration, 101)
		for i := range times {
			began := time.Now()
			if err := call(); err != nil {
				return err
			}
			times[i] = time.Since(began)
		}
		slices.Sort(times)
		fmt.Println(times[len(times)/2].Nanoseconds())
	}
	return nil
}
