package config

import (
	"errors"
	"fmt"
	"testing"
)

func refusedKeys(t *testing.T, review *Review) (keys []string) {
	t.Helper()
	for _, err := range review.Refused {
		invalid, ok := errors.AsType[*InvalidError](err)
		if !ok {
			t.Fatalf("%v blames no key", err)
		}
		keys = append(keys, invalid.Key)
	}
	return keys
}

func TestExamineFindsEveryFaultAndNoConsequence(t *testing.T) {
	for name, tc := range map[string]struct{ given, refused []string }{
		"independent faults": {
			[]string{"num.partitions=x", "remote.log.storage.system.enable=true", "broker.id=5000", "max.connections.per.ip=0", "broker.rack=${a:b}"},
			[]string{"broker.rack", "remote.log.storage.system.enable", "num.partitions", "broker.id", "max.connections.per.ip"},
		},
		"listeners that others refer to": {
			[]string{"listeners=A", "advertised.listeners=A://a:1", "inter.broker.listener.name=A", "listener.security.protocol.map=A:TLS"},
			[]string{"listener.security.protocol.map", "listeners"},
		},
		"a default is blamed": {
			[]string{"listeners=A://:1", "listener.security.protocol.map=A:SSL", "replica.lag.time.max.ms=1"},
			[]string{"security.inter.broker.protocol", "replica.lag.time.max.ms"},
		},
		"an id that is needed":   {[]string{"broker.id=one", "broker.id.generation.enable=false"}, []string{"broker.id"}},
		"references to no avail": {[]string{"config.providers=vault", "broker.id=${vault:id}"}, []string{"config.providers"}},
	} {
		t.Run(name, func(t *testing.T) {
			review := Examine(Sources{Overrides: tc.given})
			equal(t, refusedKeys(t, review), tc.refused)
			equal(t, review.Holds(DirectoryKeys), true)
			_, _, err := Load(Sources{Overrides: tc.given})
			equal(t, err.Error(), review.Refused[0].Error())
		})
	}
}

func TestReviewKnowsWhatItLacks(t *testing.T) {
	review := Examine(Sources{Overrides: []string{"listener.name.a.ssl.client.auth=x", "log.dirs=${a:b}"}})
	equal(t, []bool{review.Holds(LoginKeys), review.Holds(DirectoryKeys), review.Holds(ListenerKeys, IDKeys, ZooKeeperKeys)}, []bool{false, false, true})
	equal(t, Examine(Sources{File: t.TempDir()}).Holds(), false)
}

func TestRefusalsAreBounded(t *testing.T) {
	var overrides []string
	for i := range 3 * maxFindings {
		overrides = append(overrides, fmt.Sprintf("listener.name.l%d.sasl.login.class=A", i))
	}
	equal(t, len(Examine(Sources{Overrides: overrides}).Refused), maxFindings)
}
