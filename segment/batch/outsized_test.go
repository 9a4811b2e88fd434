package batch

import (
	"sync/atomic"
	"testing"
	"time"
)

func TestOnlyAnOutsizedConversionWaitsForItsTurn(t *testing.T) {
	convert := func(valueBytes int) {
		builder := Builder{Codec: LZ4}
		builder.Add(0, nil, make([]byte, valueBytes))
		if out, err := DownConvert(nil, builder.Build(), 1, 0, 4*ordinaryBudget); err != nil || len(out) == 0 {
			t.Errorf("converting %d bytes gave %d, %v", valueBytes, len(out), err)
		}
	}
	if !turns.TryAcquire(int64(cores)) {
		t.Fatal("a turn is taken")
	}
	convert(100)
	var freed atomic.Bool
	time.AfterFunc(200*time.Millisecond, func() {
		freed.Store(true)
		turns.Release(int64(cores))
	})
	if convert(ordinaryBudget + 1); !freed.Load() {
		t.Error("it went ahead while every turn was taken")
	}
}

func TestABatchThatNeedsMoreThanACoresPartRunsAlone(t *testing.T) {
	budget := 2 * ordinaryBudget * cores
	_, err := inTurn(LZ4, budget, func(given int) (struct{}, error) {
		if given < budget {
			return struct{}{}, ErrTooLarge
		}
		if turns.TryAcquire(1) {
			turns.Release(1)
			t.Error("another batch could expand beside it")
		}
		return struct{}{}, nil
	})
	if err != nil {
		t.Error(err)
	}
}
