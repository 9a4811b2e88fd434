package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type statefulSet struct {
	Spec struct {
		PodManagementPolicy string                `yaml:"podManagementPolicy"`
		UpdateStrategy      struct{ Type string } `yaml:"updateStrategy"`
		Template            struct {
			Metadata struct{ Labels map[string]string }
		}
	}
}

func readStatefulSet(t *testing.T) statefulSet {
	t.Helper()
	all := documents[statefulSet](t, "statefulset.yaml")
	return all[len(all)-1]
}

// With Parallel, a rolling update deletes the highest pod while a lower one is down. With OrderedReady,
// pod 0 would wait after an outage to catch up with pods that are not made until it has.
func TestKubernetesReplacesNoPodPastTheDisruptionBudget(t *testing.T) {
	spec := readStatefulSet(t).Spec
	if spec.PodManagementPolicy != "Parallel" || spec.UpdateStrategy.Type != "OnDelete" {
		t.Errorf("pods are managed as %q and updated as %q", spec.PodManagementPolicy, spec.UpdateStrategy.Type)
	}
}

// runRoll runs roll.sh against the stand-ins in testdata.
func runRoll(t *testing.T, environ ...string) (events []string, err error) {
	t.Helper()
	state := t.TempDir()
	standIns, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	roll := exec.CommandContext(t.Context(), "./roll.sh", "--namespace", "shop")
	roll.Env = append(os.Environ(), append(environ, "STATE="+state, "PATH="+standIns+":"+os.Getenv("PATH"))...)
	output, err := roll.CombinedOutput()
	t.Logf("%s", output)
	logged, _ := os.ReadFile(filepath.Join(state, "events")) // there may be none
	return strings.Fields(string(logged)), err
}

func TestRollEvictsEachPodOnceTheOthersAreReady(t *testing.T) {
	events, err := runRoll(t, "UNREADY=millrace-1")
	want := []string{"millrace-1", "ready", "millrace-0", "ready", "millrace-2", "ready", "waited"}
	if err != nil || !slices.Equal(events, want) {
		t.Errorf("got %q, %v; want %q", events, err, want)
	}
}

func TestRollStopsIfItMayNotEvict(t *testing.T) {
	if events, err := runRoll(t, "FORBIDDEN=yes"); err == nil || len(events) > 0 {
		t.Errorf("got %q, %v", events, err)
	}
}

func TestTheBrokerDownAlertMatchesEachWayOfScraping(t *testing.T) {
	annotated := map[string]string{"job": "kubernetes-pods"} // as Prometheus's own example labels an annotated pod
	for name, value := range readStatefulSet(t).Spec.Template.Metadata.Labels {
		annotated[regexp.MustCompile(`\W`).ReplaceAllString(name, "_")] = value
	}
	rule := matches(t, "prometheus-alerts.yml", `alert: MillraceBrokerDown\s+expr: (.+)$`)[0]
	fires := func(labels map[string]string) bool {
		selectors := regexp.MustCompile(`up\{(\w+)=~?"([^"]+)"\} == 0`).FindAllStringSubmatch(rule, -1)
		return slices.ContainsFunc(selectors, func(s []string) bool { return regexp.MustCompile("^" + s[2] + "$").MatchString(labels[s[1]]) })
	}
	if !fires(annotated) || !fires(map[string]string{"job": "millrace-prod"}) || fires(map[string]string{"job": "kubernetes-pods"}) {
		t.Errorf("%s must match a job named for Millrace and %v, and no other pod", rule, annotated)
	}
}
