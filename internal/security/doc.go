// Package security is TLS and SASL for both ends of a connection, set up from
// Kafka's settings: key stores, certificate names, JAAS, PLAIN and SCRAM.
//
// A [Listener] is immutable and safe for concurrent use; a change of settings
// makes a new one. No error of this package quotes a password or a key.
package security
