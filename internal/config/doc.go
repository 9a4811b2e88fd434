// Package config turns Kafka's broker and topic settings into typed, validated values.
//
// Each setting is declared once, in a settings_*.go file. The declaration gives its type, default, range, dynamic
// scope and help text; it drives parsing, DescribeConfigs and docs/settings.md, and is also the accessor:
//
//	b, warnings, err := config.Load(config.Sources{File: "server.properties"})
//	partitions := config.NumPartitions.Of(b)
//
// Keys that have no declaration are either known by name (ignored.go), stop start-up (refused.go), or earn a warning.
//
// A [Broker] is resolved from a stack of layers, of which the file, the environment and the overrides form the lowest;
// a [Topic] lays its own overrides on a Broker. Both are immutable and safe for concurrent use, so a change of settings
// is a new snapshot. Slices and maps that they return are shared and must not be modified.
//
// Every error and warning is one line, and none holds a secret. The package writes nothing.
package config
