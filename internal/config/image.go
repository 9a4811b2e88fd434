package config

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// This file does what the start scripts of Confluent's and Apache's images do, for an image that has no shell.

const (
	imageVariable   = "MILLRACE_IMAGE"
	imageOrigin     = "the image's default"
	imageDataDir    = "/var/lib/kafka/data"
	imageSecretsDir = "/etc/kafka/secrets"

	bitnamiVolume  = "/bitnami"
	bitnamiDataDir = bitnamiVolume + "/kafka/data"

	apacheFile = "/mnt/shared/config/server.properties"
)

// apacheDataDirs are where Apache's image keeps logs, without variables and with some.
var apacheDataDirs = []string{"/tmp/kraft-combined-logs", "/tmp/kafka-logs"}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

// secretFile is a variable that names a file in the directory of secrets.
type secretFile struct {
	variable string // as a key
	supplies string
}

var secretFiles = []secretFile{
	{"ssl.keystore.filename", "ssl.keystore.location"},
	{"ssl.keystore.credentials", "ssl.keystore.password"},
	{"ssl.key.credentials", "ssl.key.password"},
	{"ssl.truststore.filename", "ssl.truststore.location"},
	{"ssl.truststore.credentials", "ssl.truststore.password"},
}

func (l *loader) detectImage(environ []string) bool {
	text, _ := lookUpEnv(environ, imageVariable)
	on, err := boolean.parse(cmp.Or(strings.TrimSpace(text), "false"))
	if err != nil {
		l.refuse(given{text: text, origin: "the environment"}.invalid(imageVariable, "use true or false"))
	}
	return on
}

// addSecretFiles gives way to a setting, and to a file that is missing, except where Confluent's image
// reads the variable: a Compose file that works there may well hold some that it never looked at.
func (l *loader) addSecretFiles(dir string) {
	withTLS := strings.Contains(l.given[advertisedListeners.Key()].text, "SSL://")
	clientAuth := strings.ToLower(l.given[SSLClientAuth.Key()].text)
	checksClients := clientAuth == "required" || clientAuth == "requested"
	for _, f := range secretFiles {
		name := l.given[f.variable]
		delete(l.given, f.variable)
		if name.text == "" {
			continue
		}
		binding := withTLS && (checksClients || !strings.HasPrefix(f.supplies, "ssl.truststore."))
		if own := l.given[f.supplies]; own.text != "" && (!binding || own.origin == l.overrideOrigin) {
			l.notef(Ignored, []string{f.variable}, "%s is ignored, because %s sets %s", name.origin, own.origin, f.supplies)
			continue
		}
		switch text, err := f.read(dir, name); {
		case err == nil:
			l.set(f.supplies, text, name.origin)
		case binding:
			l.refuse(err)
		default:
			l.notef(Ignored, []string{f.variable}, "ignored: %v", err)
		}
	}
}

// read returns the path of a store, or the password in a file.
func (f secretFile) read(dir string, name given) (string, error) {
	path := filepath.Join(dir, name.text)
	if !isSecret(f.supplies) {
		if _, err := ReadAtMost(path, 1); err != nil {
			return "", name.invalid(f.variable, "no file of this name can be read in "+dir)
		}
		return path, nil
	}
	password, err := readText(path)
	if err != nil { // not passed on, as the name may be the password itself
		return "", name.invalid(f.variable, "it names no file that can be read in "+dir+"; give the name of a file that holds the password")
	}
	return password, nil
}

// unsetIfEmpty follows the scripts, to which an empty variable is none.
func (l *loader) unsetIfEmpty(keys ...string) {
	for _, key := range keys {
		if l.given[key].text == "" {
			delete(l.given, key)
		}
	}
}

func (l *loader) addImageDefaults(root string) {
	l.unsetIfEmpty(listeners.Key(), advertisedListeners.Key(), logDirs.Key())
	l.addImageListeners()
	l.addImageDataDir(root)
	if _, set := l.given[httpListener.Key()]; !set {
		l.set(httpListener.Key(), ":"+defaultHTTPPort, imageOrigin)
	}
}

func (l *loader) addImageListeners() {
	advertised, isAdvertised := l.given[advertisedListeners.Key()]
	switch _, listening := l.given[listeners.Key()]; {
	case listening:
	case isAdvertised:
		list, _ := parseEndpoints(advertised.text) // a fault is reported under its own key
		var everywhere []string
		for _, endpoint := range list {
			everywhere = append(everywhere, fmt.Sprintf("%s://%s", endpoint.Name, net.JoinHostPort("0.0.0.0", strconv.Itoa(endpoint.Port))))
		}
		if everywhere != nil {
			l.set(listeners.Key(), strings.Join(everywhere, ","), "derived from advertised.listeners")
		}
	case l.given[ZookeeperConnect.Key()].text == "" && l.given[processRoles.Key()].text == "":
		// The container's own name means nothing to a client that comes through a published port.
		l.set(listeners.Key(), "PLAINTEXT://0.0.0.0:"+defaultPort, imageOrigin)
		l.set(advertisedListeners.Key(), "PLAINTEXT://localhost:"+defaultPort, imageOrigin)
	}
}

func (l *loader) addImageDataDir(root string) {
	single, hasSingle := l.given[logDir.Key()]
	_, hasList := l.given[logDirs.Key()]
	overruled := single.origin == variableOrigin("KAFKA_LOG_DIR") // the data of a container that had it is not there
	if hasList || hasSingle && !overruled {
		return
	}
	dir := imageDataDir
	// To start beside another image's data would look like the loss of it all.
	if exists(root, bitnamiVolume) {
		dir = bitnamiDataDir
	} else if i := slices.IndexFunc(apacheDataDirs, func(dir string) bool { return exists(root, dir, "meta.properties") }); i >= 0 {
		dir = apacheDataDirs[i]
	}
	l.set(logDirs.Key(), dir, imageOrigin)
	if overruled && single.text != dir {
		l.notef(Ignored, []string{logDir.Key()}, "%s is ignored, as in Confluent's image, and the data is in %s; use KAFKA_LOG_DIRS",
			single.origin, dir)
	}
}
