package config

import "math"

const (
	storedPasswords section = "Passwords in the store"
	withoutEffect   section = "Accepted without effect"
)

// How passwords among the dynamic settings are encrypted.
var (
	PasswordEncoderSecret = declare(storedPasswords, "password.encoder.secret", password, "",
		"The secret with which this broker's dynamic passwords are encrypted. Without it none can be set.")
	PasswordEncoderOldSecret = declare(storedPasswords, "password.encoder.old.secret", password, "",
		"The secret used before. Start-up encrypts anew whatever it still opens.")
	PasswordEncoderKeyFactoryAlgorithm = declare(storedPasswords, "password.encoder.keyfactory.algorithm",
		oneOf("PBKDF2WithHmacSHA1", "PBKDF2WithHmacSHA224", "PBKDF2WithHmacSHA256", "PBKDF2WithHmacSHA384", "PBKDF2WithHmacSHA512"), "",
		"How a key is derived from the secret. If not set, with SHA-512.")
	PasswordEncoderCipherAlgorithm = declare(storedPasswords, "password.encoder.cipher.algorithm",
		oneOf("AES/CBC/PKCS5Padding", "AES/GCM/NoPadding"), "AES/CBC/PKCS5Padding",
		"The cipher for passwords.")
	PasswordEncoderKeyLength = declare(storedPasswords, "password.encoder.key.length", intFrom(8), "128",
		"The bits of the key. AES takes 128, 192 or 256.")
	PasswordEncoderIterations = declare(storedPasswords, "password.encoder.iterations", intBetween(1024, 1<<20), "4096",
		"The rounds in which a key is derived.")
)

const onlyJava = "Tunes a part of Kafka's Java broker that Millrace does not have."

var anyDecimal = decimal("a number, such as 0.5", -math.MaxFloat64, math.MaxFloat64)

// declareJavaSecurity adds a key of Java's TLS or of its renewal of logins, which Kafka changes live for one broker.
func declareJavaSecurity[T any](key string, k kind[T], standard string) Setting[T] {
	return declare(withoutEffect, key, k, standard, onlyJava).dynamic(perBroker)
}

// Keys that tools read or change and that Millrace has no use for. They are checked all the same, because a Kafka
// broker may read the same nodes.
var (
	numNetworkThreads = declare(withoutEffect, "num.network.threads", intFrom(1), "3",
		"Every connection is served by goroutines of its own.").dynamic(clusterWide)
	logPreallocate = declare(withoutEffect, "log.preallocate", boolean, "false",
		"Disk space is always claimed a little ahead of the writes, and never for a whole segment.").dynamic(clusterWide)
	_ = declare(withoutEffect, "log.cleaner.io.buffer.size", intFrom(0), "524288",
		onlyJava).dynamic(clusterWide)
	_ = declare(withoutEffect, "log.flush.start.offset.checkpoint.interval.ms", intMillisFrom(0), "60000",
		"Start offsets are saved with the high watermarks, and before DeleteRecords is answered.")
	_ = declare(withoutEffect, "socket.connection.setup.timeout.max.ms", millisFrom(0), "30000",
		"Every attempt to connect gets socket.connection.setup.timeout.ms.")
	_ = declare(withoutEffect, "metric.reporters", anyList, "",
		"Millrace cannot run Java classes.").dynamic(clusterWide)

	_ = declareJavaSecurity("ssl.protocol", anyText, "TLSv1.3")
	_ = declareJavaSecurity("ssl.provider", anyText, "")
	_ = declareJavaSecurity("ssl.keymanager.algorithm", anyText, "SunX509")
	_ = declareJavaSecurity("ssl.trustmanager.algorithm", anyText, "PKIX")
	_ = declareJavaSecurity("ssl.secure.random.implementation", anyText, "")
	_ = declareJavaSecurity("sasl.kerberos.kinit.cmd", anyText, "/usr/bin/kinit")
	_ = declareJavaSecurity("sasl.kerberos.ticket.renew.window.factor", anyDecimal, "0.8")
	_ = declareJavaSecurity("sasl.kerberos.ticket.renew.jitter", anyDecimal, "0.05")
	_ = declareJavaSecurity("sasl.kerberos.min.time.before.relogin", longFrom(minLong), "60000")
	_ = declareJavaSecurity("sasl.login.refresh.window.factor", anyDecimal, "0.8")
	_ = declareJavaSecurity("sasl.login.refresh.window.jitter", anyDecimal, "0.05")
	_ = declareJavaSecurity("sasl.login.refresh.min.period.seconds", shortFrom(math.MinInt16), "60")
	_ = declareJavaSecurity("sasl.login.refresh.buffer.seconds", shortFrom(math.MinInt16), "300")

	logLocalRetention      = declare(withoutEffect, "log.local.retention.ms", longFrom(-2), "-2", onlyTiered).dynamic(clusterWide)
	logLocalRetentionBytes = declare(withoutEffect, "log.local.retention.bytes", longFrom(-2), "-2", onlyTiered).dynamic(clusterWide)

	_ = declare(withoutEffect, "remote.fetch.max.wait.ms", intFrom(1), "500", onlyTiered).dynamic(clusterWide)
	_ = declare(withoutEffect, "remote.log.index.file.cache.total.size.bytes", longFrom(1), "1073741824", onlyTiered).dynamic(clusterWide)
	_ = declare(withoutEffect, "remote.log.manager.copy.max.bytes.per.second", longFrom(1), maxLongText, onlyTiered).dynamic(clusterWide)
	_ = declare(withoutEffect, "remote.log.manager.fetch.max.bytes.per.second", longFrom(1), maxLongText, onlyTiered).dynamic(clusterWide)
)
