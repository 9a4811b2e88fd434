package config

import "time"

// This file gathers the settings that the metadata store and its passwords take.

// ZooKeeper is how a broker reaches ZooKeeper.
type ZooKeeper struct {
	Connect                        string
	SessionTimeout, ConnectTimeout time.Duration
	MaxInFlight                    int
	SetACL                         bool
	TLS                            *TLS // nil if that is off
	// SASL has the broker log in with JAASSection of JAASFile, if there is one.
	SASL                  bool
	JAASFile, JAASSection string
	Kerberos              Kerberos
}

// ZooKeeper returns what zookeeper.* asks for.
func (b *Broker) ZooKeeper() ZooKeeper {
	return ZooKeeper{
		Connect:        ZookeeperConnect.Of(b),
		SessionTimeout: ZookeeperSessionTimeout.Of(b),
		ConnectTimeout: ZookeeperConnectionTimeout.Of(b),
		MaxInFlight:    ZookeeperMaxInFlightRequests.Of(b),
		SetACL:         ZookeeperSetACL.Of(b),
		TLS:            b.ZooKeeperTLS(),
		SASL:           ZookeeperSASLClient.Of(b),
		JAASFile:       JAASFile.Of(b),
		JAASSection:    ZookeeperSASLClientConfig.Of(b),
		Kerberos:       Kerberos{Profile: kerberosProfile.Of(b), ServiceName: zookeeperServiceName.Of(b)},
	}
}

// PasswordEncoder is how the passwords among stored settings are encrypted.
type PasswordEncoder struct {
	KeyFactory, Cipher  string
	KeyBits, Iterations int
	Secret, OldSecret   string
}

// PasswordEncoder returns what password.encoder.* asks for.
func (b *Broker) PasswordEncoder() PasswordEncoder {
	return PasswordEncoder{
		KeyFactory: PasswordEncoderKeyFactoryAlgorithm.Of(b),
		Cipher:     PasswordEncoderCipherAlgorithm.Of(b),
		KeyBits:    PasswordEncoderKeyLength.Of(b),
		Iterations: PasswordEncoderIterations.Of(b),
		Secret:     PasswordEncoderSecret.Of(b),
		OldSecret:  PasswordEncoderOldSecret.Of(b),
	}
}
