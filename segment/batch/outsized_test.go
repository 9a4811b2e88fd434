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
	for range cap(outsized) {
		outsized <- struct{}{}
	}
	convert(100)
	var freed atomic.Bool
	time.AfterFunc(200*time.Millisecond, func() {
		freed.Store(true)
		for range cap(outsized) {
			<-outsized
		}
	})
	if convert(ordinaryBudget + 1); !freed.Load() {
		t.Error("it went ahead while every turn was taken")
	}
}
