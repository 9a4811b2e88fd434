// Package wire holds the parts of the Kafka protocol that kmsg does not:
// request and response headers, allocation-free codecs for Produce and Fetch,
// and the client that brokers use to reach each other.
//
// Decoded values alias their input unless a function says otherwise. Every
// hand-written codec is tested against kmsg at every version.
package wire
