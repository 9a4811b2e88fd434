// Package kerberos is both ends of SASL's GSSAPI mechanism (RFC 4752), with keys from a keytab.
//
//	client                            server
//	ticket and authenticator   --->
//	                           <---   AP-REP          only if the client asks for
//	empty                      --->                   mutual authentication
//	                           <---   signed: the security layers on offer
//	signed: its choice         --->
//
// No security layer is offered, as in Kafka, and only AES keys are used. Messages and ciphers come from gokrb5. Its
// client and service are not used: they take no context, allocate what a peer claims, and admit concurrent replays.
//
// [Credentials] are safe for concurrent use. The goroutine that renews a ticket ends by itself, so there is nothing
// to close. No error quotes a key.
package kerberos
