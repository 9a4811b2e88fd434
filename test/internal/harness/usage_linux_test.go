//go:build integration

package harness

import (
	"errors"
	"testing"
	"time"
)

func TestCPUAgreesWithProc(t *testing.T) {
	p := StartProcess(t, "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; echo counted; exec sleep 600")
	p.AwaitLog("counted")
	Eventually(t, "the two to agree", func() error {
		stat, err := p.proc().Stat()
		Check(t, err)
		if spent := p.CPU(); spent <= 0 || (spent-time.Duration(stat.CPUTime()*float64(time.Second))).Abs() > 50*time.Millisecond {
			return errors.New("the clock says " + spent.String())
		}
		return nil
	})
}
