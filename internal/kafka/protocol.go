package kafka

// Plaintext is the security protocol that has neither TLS nor SASL.
const Plaintext = "PLAINTEXT"

// SecurityProtocols lists the security protocols in the order of their numbers on the wire.
var SecurityProtocols = []string{Plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}
