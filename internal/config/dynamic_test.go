package config

import (
	"testing"
	"time"
)

func TestAnUnusableStoredSettingSparesTheOthers(t *testing.T) {
	b, errs := mustLoad(t, "log.retention.hours=1").WithStored(
		map[string]string{"log.dirs": "/elsewhere", "message.max.bytes": "lots", "log.cleaner.max.compaction.lag.ms": "5", "plugin.key": "x"},
		map[string]string{"log.retention.ms": " -1 ", "message.max.bytes": "77", "log.cleaner.min.compaction.lag.ms": "6"})
	equal(t, len(errs), 3)
	equal(t, LogRetention.Of(b), -time.Millisecond)
	equal(t, MessageMaxBytes.Of(b), 77)
	equal(t, LogCleanerMaxCompactionLag.Of(b), 5*time.Millisecond)
	equal(t, b.Unknown(), []string{"plugin.key"})

	b, errs = b.WithStored(nil, nil)
	equal(t, len(errs), 0)
	equal(t, LogRetention.Of(b), time.Hour)
}

func TestOnlyChangedKeysAreHeldToTheRules(t *testing.T) {
	b, left := mustLoad(t), map[string]string{"listeners": "PLAINTEXT://:1"}
	next, err := b.Changed(BrokerLevel, left, map[string]string{"listeners": "PLAINTEXT://:1", "log.roll.ms": "5"})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, LogRoll.Of(next), 5*time.Millisecond)
	equal(t, next.Listeners(), b.Listeners())

	for _, c := range [][3]string{
		{"listeners", "PLAINTEXT://:2", "cannot change while the broker runs"},
		{"Log.Roll.Ms", "5", "lower case"},
		{"compression.type", "LZ4", `write it as "lz4"`},
		{"listener.name.a.ssl.client.auth", "Required", `write it as "required"`},
		{"listener.name.a.log.roll.ms", "5", "leave out the prefix"},
		{"listener.name.a.sasl.jaas.config", "x", "MECHANISM"},
		{"listener.name.a.principal.builder.class", "x", "custom principal builders"},
		{"background.threads", "4", "use 5 to 20"},
	} {
		_, err := b.Changed(BrokerLevel, left, map[string]string{c[0]: c[1]})
		failsWith(t, err, c[2])
	}
}

func TestOnlyStoredPasswordsReachConfigProviders(t *testing.T) {
	b, _ := mustLoadFrom(t, Sources{
		Environ:   []string{"WORD=hush"},
		Overrides: []string{"config.providers=env", "config.providers.env.class=" + providerPackage + "EnvVarConfigProvider"},
	})
	for range 2 { // the providers outlive a change
		var errs []error
		b, errs = b.WithStored(map[string]string{
			"listener.name.a.ssl.keystore.password": "${env:WORD}", "listener.name.a.ssl.keystore.location": "${env:WORD}",
		}, nil)
		equal(t, len(errs), 0)
		equal(t, SSLKeystorePassword.For(b, "A"), "hush")
		equal(t, SSLKeystoreLocation.For(b, "A"), "${env:WORD}")
	}
	_, err := b.Changed(BrokerLevel, nil, map[string]string{"listener.name.a.ssl.key.password": "${env:MISSING}"})
	failsWith(t, err, "MISSING is not set")
}
