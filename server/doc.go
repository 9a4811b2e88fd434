// Package server runs a Millrace broker inside a Go program.
//
// [Start] returns a broker that serves, and [Broker.Close] stops it cleanly. The
// package handles no signals, opens no port that the settings do not name, and
// registers nothing globally, so one process can run several brokers.
// Package servertest starts brokers and clusters for tests.
package server
