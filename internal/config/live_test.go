package config

import "testing"

// The keys are those of DynamicListenerConfig in Kafka 3.9 that do not take a listener's prefix there.
func TestSecuritySettingsThatKafkaChangesLiveAreAccepted(t *testing.T) {
	b := mustLoad(t)
	for key, value := range map[string]string{
		"listener.security.protocol.map":           "PLAINTEXT:PLAINTEXT,LATER:SSL",
		"principal.builder.class":                  "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
		"ssl.engine.factory.class":                 "",
		"ssl.protocol":                             "TLSv1.2",
		"ssl.provider":                             "SunJSSE",
		"ssl.cipher.suites":                        "TLS_AES_128_GCM_SHA256",
		"ssl.enabled.protocols":                    "TLSv1.3",
		"ssl.keymanager.algorithm":                 "PKIX",
		"ssl.trustmanager.algorithm":               "SunX509",
		"ssl.endpoint.identification.algorithm":    "https",
		"ssl.secure.random.implementation":         "NativePRNG",
		"ssl.client.auth":                          "required",
		"sasl.mechanism.inter.broker.protocol":     "PLAIN",
		"sasl.enabled.mechanisms":                  "PLAIN",
		"sasl.kerberos.service.name":               "kafka",
		"sasl.kerberos.kinit.cmd":                  "/bin/kinit",
		"sasl.kerberos.ticket.renew.window.factor": "0.7",
		"sasl.kerberos.ticket.renew.jitter":        "0.1",
		"sasl.kerberos.min.time.before.relogin":    "1000",
		"sasl.kerberos.principal.to.local.rules":   "RULE:[1:$1],DEFAULT",
		"sasl.login.refresh.window.factor":         "0.7",
		"sasl.login.refresh.window.jitter":         "0.1",
		"sasl.login.refresh.min.period.seconds":    "10",
		"sasl.login.refresh.buffer.seconds":        "10",
	} {
		if _, err := b.Changed(BrokerLevel, nil, map[string]string{key: value}); err != nil {
			t.Error(err)
		}
		_, err := b.Changed(ClusterLevel, nil, map[string]string{key: value})
		failsWith(t, err, "name a broker")
	}
}

func TestLiveSettingsThatWouldBeUnsafeToNeglectAreRefused(t *testing.T) {
	b := mustLoad(t)
	for _, c := range [][3]string{
		{"listener.security.protocol.map", "PLAINTEXT:SSL", "must stay PLAINTEXT"},
		{"principal.builder.class", "com.example.Builder", "custom principal builders"},
		{"ssl.engine.factory.class", "com.example.Factory", "Java classes"},
		{"ssl.keystore.location", "/a.jks", "put listener.name.NAME."},
		{"ssl.key.password", "x", "put listener.name.NAME."},
		{"ssl.truststore.type", "PEM", "put listener.name.NAME."},
		{"sasl.kerberos.min.time.before.relogin", "soon", "whole number"},
		{"millrace.krb5.file", "/a.conf", "cannot change"},
	} {
		_, err := b.Changed(BrokerLevel, nil, map[string]string{c[0]: c[1]})
		failsWith(t, err, c[2])
	}
}

func TestAStoredSettingForAllListenersTakesEffect(t *testing.T) {
	b, errs := mustLoad(t).WithStored(map[string]string{"ssl.client.auth": "required"}, nil)
	equal(t, len(errs), 0)
	equal(t, SSLClientAuth.For(b, "A"), "required")
}

func TestKrb5ConfIsFoundAsJavaAndMITFindIt(t *testing.T) {
	const variable, option = "KRB5_CONFIG=/variable", `KAFKA_OPTS=-Xmx1g -Djava.security.krb5.conf="/option"`
	for want, from := range map[string]Sources{
		"":          {},
		"/variable": {Environ: []string{variable}},
		"/option":   {Environ: []string{option, variable}},
		"/setting":  {Environ: []string{option, variable}, Overrides: []string{"millrace.krb5.file=/setting"}},
	} {
		b, _ := mustLoadFrom(t, from)
		equal(t, b.ZooKeeper().Kerberos, Kerberos{Profile: want, ServiceName: "zookeeper"})

		file := "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
		for _, setting := range from.Overrides {
			file += setting
		}
		c, _, err := loadClientText(t, file, from.Environ...)
		if err != nil || c.SASL.Kerberos.Profile != want {
			t.Errorf("a client gets %+v and %v, want %q", c, err, want)
		}
	}
}
