package servertest

import (
	"log/slog"
)

// Option sets up a cluster for [Start].
type Option func(*plan)

// plan is what the options have asked for.
type plan struct {
	brokers  int
	settings []string
	topics   []topic
	users    []user
	acls     []rule
	logLevel slog.Level
}

// Brokers starts n brokers in place of one. Topics then have a replica on each, up to three.
func Brokers(n int) Option {
	return func(p *plan) { p.brokers = n }
}

// Settings gives every broker settings, as key=value. An unknown key fails the test.
func Settings(settings ...string) Option {
	return func(p *plan) { p.settings = append(p.settings, settings...) }
}

// Topic creates a topic, as [Cluster.CreateTopic] does.
func Topic(name string, partitions int, settings ...string) Option {
	return func(p *plan) { p.topics = append(p.topics, topic{name, partitions, settings}) }
}

// User adds a user, who can log in with PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512. Every client must then log in.
func User(name, password string) Option {
	return func(p *plan) { p.users = append(p.users, user{name, password}) }
}

// Allow lets a user, or every user for "*", do operations such as "read", "write" or "all" to a resource.
// Whatever no ACL allows is then denied.
//
// A resource is "cluster", "topic:NAME", "group:NAME" or "transactional-id:NAME". A NAME that ends in * is a prefix.
func Allow(user, resource string, operations ...string) Option {
	return func(p *plan) { p.acls = append(p.acls, rule{user, resource, operations, true}) }
}

// Deny is the opposite of [Allow], and wins over it.
func Deny(user, resource string, operations ...string) Option {
	return func(p *plan) { p.acls = append(p.acls, rule{user, resource, operations, false}) }
}

// LogLevel sets how much of the brokers' log goes to the test's output. The default is [slog.LevelWarn].
func LogLevel(level slog.Level) Option {
	return func(p *plan) { p.logLevel = level }
}
