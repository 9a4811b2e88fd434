package sched

import (
	"context"
	"math"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSchedulerRunsTasksOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(2, nil)
		defer s.Close()
		var once, periodic atomic.Int64
		s.Schedule(Task{Name: "once", Delay: time.Second, Run: func(context.Context) { once.Add(1) }})
		s.Schedule(Task{Name: "never", Delay: math.MaxInt64, Run: func(context.Context) { t.Error("it ran") }})
		cancel := s.Schedule(Task{Name: "periodic", Period: time.Minute, Run: func(context.Context) { periodic.Add(1) }})
		time.Sleep(150 * time.Second)
		equal(t, "runs", [2]int64{once.Load(), periodic.Load()}, [2]int64{1, 3})
		equal(t, "RunNow", s.RunNow("periodic"), nil)
		equal(t, "RunNow of a finished task fails", s.RunNow("once") != nil, true)
		cancel()
		time.Sleep(time.Hour)
		equal(t, "runs", periodic.Load(), 4)
	})
}

func TestDiskTasksLeaveAWorkerFreeAndCancelWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(3, nil)
		var stuck, timeouts atomic.Int64
		var cancels []func()
		for range 5 {
			cancels = append(cancels, s.Schedule(Task{Name: "disk", Disk: true, Run: func(ctx context.Context) {
				stuck.Add(1)
				<-ctx.Done()
				time.Sleep(time.Second)
				stuck.Add(-1)
			}}))
			synctest.Wait()
		}
		s.Schedule(Task{Name: "timeouts", Period: time.Second, Run: func(context.Context) { timeouts.Add(1) }})
		time.Sleep(9500 * time.Millisecond)
		equal(t, "disk tasks running", stuck.Load(), 2)
		equal(t, "other runs", timeouts.Load(), 10)
		began := time.Now()
		cancels[0]()
		equal(t, "cancel waited", time.Since(began), time.Second)
		synctest.Wait()
		equal(t, "disk tasks running", stuck.Load(), 2)
		s.Close()
		equal(t, "running after Close", stuck.Load(), 0)
		s.Schedule(Task{Run: func(context.Context) { t.Error("it ran after Close") }})()
	})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
