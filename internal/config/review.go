package config

import (
	"errors"
	"fmt"
	"slices"
)

// Review is all that reading a broker's settings has found.
type Review struct {
	// Settings are those that are left without the refused ones. They are nil if reading could not go on.
	Settings *Broker
	// Refused has the reasons why the broker cannot start, the gravest first.
	Refused []error
	Notes   []Note

	leftOut []string // keys
}

// Note is a remark on settings that does not stop start-up.
type Note struct {
	Kind NoteKind
	Keys []string // that are unknown or ignored, where they may be shown
	Text string
}

// NoteKind says what a [Note] is about.
type NoteKind int8

// The kinds of note.
const (
	Surprising NoteKind = iota // valid, but perhaps not what the user expects
	Unknown
	Ignored
)

// Subject is a set of keys that are read together, as patterns for [matchesKey].
type Subject []string

// The subjects on which the steps of start-up depend.
var (
	ListenerKeys = Subject{
		"listeners", "advertised.listeners", "listener.security.protocol.map",
		"security.inter.broker.protocol", "inter.broker.listener.name", "control.plane.listener.name",
		"host.name", "port", "advertised.host.name", "advertised.port",
	}
	LoginKeys     = Subject{"ssl.*", "sasl.*", "millrace.jaas.file"}
	DirectoryKeys = Subject{"log.dir", "log.dirs"}
	IDKeys        = Subject{"broker.id", "node.id", "broker.id.generation.enable", "reserved.broker.max.id"}
	QuorumKeys    = Subject{
		"process.roles", "controller.quorum.voters", "controller.quorum.bootstrap.servers", "controller.listener.names",
		"metadata.log.dir", "broker.session.timeout.ms", "cluster.id", "millrace.quorum.secret.file",
	}
	ZooKeeperKeys = Subject{"zookeeper.connect", "zookeeper.set.acl", "zookeeper.ssl.*", "zookeeper.sasl.*"}
)

// Holds reports whether r.Settings have all that the user said on the subjects.
func (r *Review) Holds(subjects ...Subject) bool {
	patterns := slices.Concat(subjects...)
	return r.Settings != nil && !slices.ContainsFunc(r.leftOut, func(key string) bool { return matchesKey(patterns, key) })
}

func (r *Review) warnings() (texts []string) {
	for _, note := range r.Notes {
		texts = append(texts, note.Text)
	}
	return texts
}

// maxFindings, of notes and of refusals, keeps the wrong file, given by mistake, from flooding the log.
const maxFindings = 100

func (l *loader) notef(kind NoteKind, keys []string, format string, args ...any) {
	switch {
	case len(l.Notes) < maxFindings:
		l.Notes = append(l.Notes, Note{kind, keys, fmt.Sprintf(format, args...)})
	case len(l.Notes) == maxFindings:
		l.Notes = append(l.Notes, Note{Text: "further warnings about settings are left out"})
	}
}

func (l *loader) warnf(format string, args ...any) { l.notef(Surprising, nil, format, args...) }

// refuse records err, unless it is nil, and leaves out the key that it blames.
func (l *loader) refuse(err error) {
	if err != nil && len(l.Refused) < maxFindings {
		l.Refused = append(l.Refused, err)
	}
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		l.leaveOut(invalid.Key)
	}
}

func (l *loader) leaveOut(key string) {
	delete(l.given, key)
	l.leftOut = append(l.leftOut, key)
}

// sift repeats attempt without each key that it blames, and reports whether it succeeded in the end.
func (l *loader) sift(attempt func() error) bool {
	for len(l.Refused) < maxFindings {
		err := attempt()
		if err == nil {
			return true
		}
		before := len(l.given)
		l.refuse(err)
		l.leaveOutCompanions()
		if len(l.given) == before {
			break
		}
	}
	return false
}

// leaveOutCompanions drops the keys that would only be blamed for the absence of one that is left out.
func (l *loader) leaveOutCompanions() {
	subjects := []Subject{ListenerKeys, IDKeys}
	if l.wantsQuorum {
		subjects = []Subject{slices.Concat(ListenerKeys, IDKeys, QuorumKeys)}
	}
	for _, subject := range subjects {
		if slices.ContainsFunc(l.leftOut, func(key string) bool { return slices.Contains(subject, key) }) {
			for _, key := range subject {
				delete(l.given, key)
			}
		}
	}
}
