package machine

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOnlyAShortageIsOverAndOnlyAfterAProbe(t *testing.T) {
	for name, c := range map[string]struct {
		events []string
		over   bool
	}{
		"room again":              {[]string{"shortage", "probe", "taken"}, true},
		"room before the probe":   {[]string{"shortage", "taken", "probe", "stale"}, true},
		"room at the second":      {[]string{"shortage", "probe", "shortage", "probe", "taken"}, true},
		"no probe":                {[]string{"shortage", "taken"}, false},
		"no probe since the last": {[]string{"shortage", "probe", "shortage", "taken"}, false},
		"a failure afterwards":    {[]string{"shortage", "failure", "probe", "taken"}, false},
		"a failure before":        {[]string{"failure", "shortage", "probe", "taken"}, false},
	} {
		codes := map[string]int16{
			"shortage": kerr.KafkaStorageError.Code, "failure": kerr.KafkaStorageError.Code, "stale": kerr.StaleControllerEpoch.Code,
		}
		var s shortages
		p, over := &partition{}, false
		for i, event := range c.events {
			if event == "probe" {
				s.probe()
			} else {
				over = s.answered(p, codes[event], event == "shortage", i > 0)
			}
		}
		if over != c.over {
			t.Errorf("%s: over is %v, want %v", name, over, c.over)
		}
	}
}
