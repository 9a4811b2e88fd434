package config

import (
	"slices"
	"strings"
)

// envPrefixes are the prefixes of Apache's and Confluent's images, then Bitnami's, which wins.
var envPrefixes = []string{"KAFKA_", "KAFKA_CFG_"}

// jvmVariables configure the scripts that start Kafka, not the broker.
var jvmVariables = []string{
	"KAFKA_HEAP_OPTS", "KAFKA_JVM_PERFORMANCE_OPTS", "KAFKA_GC_LOG_OPTS", "KAFKA_JMX_*", "KAFKA_LOG4J_*",
	"KAFKA_TOOLS_LOG4J_LOGLEVEL", "KAFKA_DEBUG", "KAFKA_HOME", "KAFKA_VERSION", "KAFKA_DATA_DIRS", "KAFKA_CUB_*",
}

// addEnvironment returns what [loader.reportJVMVariables] takes.
func (l *loader) addEnvironment(environ []string) (forJVM, javaLeft []string) {
	for _, prefix := range envPrefixes {
		for _, variable := range environ {
			name, text, _ := strings.Cut(variable, "=")
			if envPrefix(name) != prefix {
				continue
			}
			if name == "KAFKA_OPTS" {
				javaLeft = l.addJavaProperties(text)
				continue
			}
			if matchesAny(jvmVariables, name) {
				forJVM = append(forJVM, printable(name))
				continue
			}
			if name == "KAFKA_CREATE_TOPICS" {
				l.notef(Ignored, []string{name}, "%s is ignored, and its topics are not created; use `millrace topic create`",
					variableOrigin(name))
				continue
			}
			l.set(envKey(name[len(prefix):]), text, variableOrigin(name))
		}
	}
	l.addKerberosVariable(environ)
	return forJVM, javaLeft
}

// reportJVMVariables waits for all settings, as those decide whether Strimzi's options in KAFKA_OPTS count.
func (l *loader) reportJVMVariables(environ, forJVM, javaLeft []string) {
	if namesStrimzi(l.given) {
		javaLeft = slices.DeleteFunc(javaLeft, func(name string) bool { return strimziOption(name) != "" })
	}
	switch options, _ := lookUpEnv(environ, "KAFKA_OPTS"); len(javaLeft) {
	case 0:
	case len(strings.Fields(options)):
		forJVM = append(forJVM, "KAFKA_OPTS")
	default:
		forJVM = append(forJVM, "the rest of KAFKA_OPTS")
	}
	slices.Sort(forJVM)
	l.reportIgnoredKeys("they configure Kafka's start scripts", forJVM)
}

func variableOrigin(name string) string { return "environment variable " + printable(name) }

// javaProperties are the system properties that Kafka takes security settings from, in lower case.
var javaProperties = map[string]string{
	"java.security.auth.login.config": JAASFile.Key(),
	"java.security.krb5.conf":         kerberosProfile.Key(),
	"zookeeper.client.secure":         ZookeeperSSLClientEnable.Key(),
}

// cutJavaOption reads -Dname=text, and lowers the name's case.
func cutJavaOption(option string) (name, text string) {
	name, text, _ = strings.Cut(strings.TrimPrefix(strings.Trim(option, `"'`), "-D"), "=")
	return strings.ToLower(name), strings.Trim(text, `"'`)
}

// addJavaProperties takes what concerns security from the JVM's options, where no setting says otherwise.
// It returns the names of the others.
func (l *loader) addJavaProperties(options string) (left []string) {
	for option := range strings.FieldsSeq(options) {
		name, text := cutJavaOption(option)
		key := javaProperties[name]
		if matchesAny([]string{"zookeeper.ssl.*", "zookeeper.sasl.*"}, name) && isKnown(name) {
			key = name
		}
		if key == JAASFile.Key() { // Java allows a second equals sign, and a URL
			text = strings.TrimPrefix(strings.Trim(text, `="'`), "file:")
		}
		if _, set := l.given[key]; key == "" || set {
			left = append(left, name)
		} else {
			l.set(key, text, variableOrigin("KAFKA_OPTS"))
		}
	}
	return left
}

// envPrefix returns the longest of the envPrefixes that name has, or "".
func envPrefix(name string) string {
	for _, prefix := range slices.Backward(envPrefixes) {
		if strings.HasPrefix(name, prefix) {
			return prefix
		}
	}
	return ""
}

// envKey spells the rest of a variable's name as a key: one underscore is a dot, two an underscore, three a hyphen.
func envKey(name string) string {
	return strings.NewReplacer("___", "-", "__", "_", "_", ".").Replace(name)
}

func lookUpEnv(environ []string, name string) (string, bool) {
	for _, variable := range slices.Backward(environ) {
		if text, ok := strings.CutPrefix(variable, name+"="); ok {
			return text, true
		}
	}
	return "", false
}
