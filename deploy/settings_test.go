package deploy_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-broker/millrace/internal/config"
)

// load fails the test on a warning too: a sample must not teach a key that has no effect.
func load(t *testing.T, sources config.Sources) *config.Broker {
	t.Helper()
	settings, warnings, err := config.Load(sources)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("error %v, warnings %q", err, warnings)
	}
	return settings
}

// matches returns the first group of each match in a file, of which there must be one at least.
func matches(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("%s has no %s", file, pattern)
	}
	return found
}

func documents[T any](t *testing.T, file string) (all []T) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(matches(t, file, `(?s)(.+)`)[0]))
	for {
		var document T
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, document)
	}
}

// inImage loads the settings of a container, and wants it reachable from outside, with its data under volume.
func inImage(t *testing.T, volume string, environ ...string) *config.Broker {
	t.Helper()
	settings := load(t, config.Sources{Environ: append(matches(t, "Dockerfile", `^ENV (\S+=\S+)$`), environ...)})
	for _, listener := range settings.Listeners() {
		if listener.Host != "" && listener.Host != "0.0.0.0" {
			t.Errorf("%v is not bound to every interface", listener)
		}
	}
	if address, _ := settings.HTTPListener(); address != ":9404" {
		t.Errorf("the HTTP listener is %q", address)
	}
	if dirs := settings.LogDirs(); len(dirs) != 1 || !strings.HasPrefix(dirs[0]+"/", volume+"/") {
		t.Errorf("the logs are in %q, and the volume is %s", dirs, volume)
	}
	return settings
}

func TestSampleSettingsKeepTheirDataWhereTheUnitDoes(t *testing.T) {
	want := []string{"/var/lib/" + matches(t, "millrace.service", `^StateDirectory=(.+)$`)[0]}
	samples, _ := filepath.Glob("config/*")
	if len(samples) == 0 {
		t.Fatal("no samples")
	}
	for _, sample := range samples {
		t.Run(sample, func(t *testing.T) {
			if dirs := load(t, config.Sources{File: sample}).LogDirs(); !slices.Equal(dirs, want) {
				t.Errorf("the logs are in %q, want %q", dirs, want)
			}
		})
	}
}

func TestImageWithoutSettingsIsALoneBroker(t *testing.T) {
	if !inImage(t, matches(t, "Dockerfile", `^VOLUME \["([^"]+)"`)[0]).Embedded() {
		t.Error("it wants ZooKeeper")
	}
}

func TestImageIsBuiltWithTheModulesGo(t *testing.T) {
	if image, module := matches(t, "Dockerfile", `golang:(\S+)`)[0], matches(t, "../go.mod", `^go (\d+\.\d+)`)[0]; image != module {
		t.Errorf("the image has Go %s, and go.mod %s", image, module)
	}
}

func wantVoterAt(t *testing.T, settings *config.Broker, host string) {
	t.Helper()
	if q := settings.Quorum(); !q.IsVoter || len(q.Voters) != 3 || q.ListedAddress() != fmt.Sprint(host, ":", q.Listener.Port) {
		t.Errorf("%s listens for the quorum on %v, and the voters are %v", host, q.Listener, q.Voters)
	}
}

func TestComposeBrokersAreReachableWhereTheyAdvertise(t *testing.T) {
	type service struct {
		Image          string
		Environment    map[string]string
		Ports, Volumes []string
	}
	var ids []int
	for name, s := range documents[struct{ Services map[string]service }](t, "compose.yaml")[0].Services {
		if s.Image != "millrace" {
			continue
		}
		var environ []string
		for key, value := range s.Environment {
			environ = append(environ, key+"="+value)
		}
		_, volume, _ := strings.Cut(s.Volumes[0], ":")
		settings := inImage(t, volume, environ...)
		ids = append(ids, config.BrokerID.Of(settings))
		wantVoterAt(t, settings, name)
		for i, advertised := range settings.AdvertisedListeners() {
			bound := settings.Listeners()[i]
			reachable := slices.Contains(s.Ports, fmt.Sprintf("%s:%d:%d", advertised.Host, advertised.Port, bound.Port))
			if advertised.Name == settings.InterBrokerListener() {
				reachable = advertised.Host == name && advertised.Port == bound.Port
			}
			if !reachable {
				t.Errorf("%s advertises %v, binds %v and publishes %q", name, advertised, bound, s.Ports)
			}
		}
	}
	if slices.Sort(ids); !slices.Equal(ids, []int{1, 2, 3}) {
		t.Errorf("the brokers' ids are %v", ids)
	}
}

type variable struct {
	Name, Value string
	ValueFrom   struct {
		FieldRef struct {
			FieldPath string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
	} `yaml:"valueFrom"`
}

// podEnviron does what the kubelet does: it fills in the pod's fields, and $(NAME) from earlier variables.
func podEnviron(variables []variable, fields map[string]string) (environ []string) {
	var references []string
	for _, v := range variables {
		value := strings.NewReplacer(references...).Replace(v.Value) + fields[v.ValueFrom.FieldRef.FieldPath]
		references = append(references, "$("+v.Name+")", value)
		environ = append(environ, v.Name+"="+value)
	}
	return environ
}

func TestStatefulSetPodAdvertisesItsOwnName(t *testing.T) {
	type container struct {
		Env    []variable
		Mounts []struct {
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	all := documents[struct {
		Spec struct {
			Service  string `yaml:"serviceName"`
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}](t, "statefulset.yaml")
	set := all[len(all)-1].Spec
	broker := set.Template.Spec.Containers[0]
	settings := inImage(t, broker.Mounts[0].Path, podEnviron(broker.Env, map[string]string{
		"metadata.name": "millrace-2", "metadata.namespace": "shop", "metadata.labels['apps.kubernetes.io/pod-index']": "2",
	})...)
	want := []config.Listener{{Name: "PLAINTEXT", Host: "millrace-2." + set.Service + ".shop.svc", Port: 9092, Protocol: "PLAINTEXT"}}
	if id, got := config.BrokerID.Of(settings), settings.AdvertisedListeners(); id != 2 || !slices.Equal(got, want) || settings.Embedded() {
		t.Errorf("broker %d advertises %v, want %v; embedded: %v", id, got, want, settings.Embedded())
	}
	wantVoterAt(t, settings, want[0].Host)
}

func TestImageBuildSeesEverySourceFolder(t *testing.T) {
	admitted := matches(t, "../.dockerignore", `^!(.+)$`)
	folders := make(map[string]bool)
	for _, pattern := range []string{"../*/*.go", "../*/*/*.go"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			if folder := strings.Split(file, "/")[1]; !strings.HasSuffix(file, "_test.go") && !strings.HasPrefix(folder, ".") {
				folders[folder] = true
			}
		}
	}
	for folder := range folders {
		if !slices.Contains(admitted, folder) {
			t.Errorf(".dockerignore leaves out %s", folder)
		}
	}
}

func TestUnitGivesLogsNoTemporaryDirectory(t *testing.T) {
	if got := matches(t, "millrace.service", `^(PrivateTmp=.*|TemporaryFileSystem=.*)$`); !slices.Equal(got, []string{
		"TemporaryFileSystem=/tmp:ro /var/tmp:ro",
	}) {
		t.Errorf("with %q, logs could be written where each stop erases them", got)
	}
}
