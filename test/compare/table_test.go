//go:build integration && linux

package compare

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const manual = "../../docs"

// tables are filled in one run.
type tables map[mode]*table

// contestants returns Kafka once, and any other side in each mode.
func (all tables) contestants(sides ...side) (entered []contestant) {
	for _, s := range sides {
		for i, m := range slices.Sorted(maps.Keys(all)) {
			if who := (contestant{s, m}); i == 0 || !who.isKafka() {
				entered = append(entered, who)
			}
		}
	}
	return entered
}

// of returns the tables that show a contestant.
func (all tables) of(who contestant) []*table {
	if who.isKafka() {
		return slices.Collect(maps.Values(all))
	}
	return []*table{all[who.mode]}
}

func (all tables) salvage(b *testing.B) {
	b.Helper()
	for _, m := range slices.Sorted(maps.Keys(all)) {
		all[m].salvage(b)
	}
}

type table struct {
	caption string
	rows    []*row
	// undelayed, for a table with slower syncs, is the one with the same rows that it repeats.
	undelayed *table
}

type row struct {
	workload string
	goal
	values [sideCount][]float64
	// coldRounds counts the values that were measured while a JVM was still compiling.
	coldRounds [sideCount]int
}

func (t *table) add(workload string, g goal, s side, value float64) *row {
	i := slices.IndexFunc(t.rows, func(r *row) bool { return r.workload == workload && r.name == g.name })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, &row{workload: workload, goal: g})
	}
	t.rows[i].values[s] = append(t.rows[i].values[s], value)
	return t.rows[i]
}

func (t *table) addRound(workload string, g goal, s side, measured round) {
	if r := t.add(workload, g, s, g.of(measured)); measured.cold() {
		r.coldRounds[s]++
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// timesBetter sets Millrace against the better Kafka. It is infinite if no Kafka ran.
func (r *row) timesBetter() float64 {
	least := math.Inf(1)
	for _, theirs := range r.values[kafka3 : kafka4+1] {
		if len(theirs) == 0 {
			continue
		}
		times := median(theirs) / median(r.values[millrace])
		if r.moreIsBetter {
			times = 1 / times
		}
		least = min(least, times)
	}
	return least
}

func threeDigits(value float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)
	return humanize.Commaf(rounded)
}

// ratio rounds down, so that a miss never reads as its target.
func ratio(times float64) string {
	scale := math.Pow(10, 2-math.Floor(math.Log10(times)))
	return threeDigits(math.Floor(times*scale+1e-9) / scale)
}

const coldMark, tooNoisy = "†", "too noisy"

func (r *row) cold(s side) bool { return 2*r.coldRounds[s] > len(r.values[s]) }

// spread is half the range, as a share of the median.
func spread(values []float64) float64 {
	return (slices.Max(values) - slices.Min(values)) / 2 / median(values)
}

// noisy reports whether a broker's rounds lie too far apart for a ratio to mean anything.
func (r *row) noisy() bool {
	return slices.ContainsFunc(r.values[:ceiling], func(values []float64) bool { return len(values) > 0 && spread(values) > 1 })
}

// cell gives the median and the spread.
func (r *row) cell(s side) string {
	values, mark := r.values[s], ""
	if r.cold(s) {
		mark = coldMark
	}
	switch len(values) {
	case 0:
		return ""
	case 1:
		return threeDigits(values[0]) + mark
	}
	return fmt.Sprintf("%s%s ±%.0f%%", threeDigits(median(values)), mark, 100*spread(values))
}

// verdict gives the cells for the ratio and its target.
func (r *row) verdict() (times, target string) {
	if !math.IsInf(r.timesBetter(), 0) {
		times = ratio(r.timesBetter())
	}
	if r.noisy() {
		times = tooNoisy
	}
	missed := false
	switch {
	case r.under > 0:
		target, missed = "under "+threeDigits(r.under), median(r.values[millrace]) >= r.under
	case r.times > 0:
		target, missed = threeDigits(r.times), r.timesBetter() < r.times || r.noisy()
	}
	if missed {
		target += ", **missed**"
	}
	return times, target
}

func (t *table) String() string {
	var text strings.Builder
	if t.caption != "" {
		text.WriteString(t.caption + "\n\n")
	}
	line := func(cells ...string) { fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | ")) }
	heads := []string{"Workload", "Figure", millrace.String(), kafka3.String(), kafka4.String(), ceiling.String(), "Times better", "Target"}
	if t.undelayed != nil {
		heads = append(heads, "Of Millrace's figure above")
	}
	line(heads...)
	text.WriteString("|---|---|" + strings.Repeat("--:|", len(heads)-2) + "\n")
	for i, r := range t.rows {
		if len(r.values[millrace]) == 0 { // A run that failed can have Kafka's figure alone.
			continue
		}
		workload := r.workload
		if i > 0 && t.rows[i-1].workload == workload {
			workload = ""
		}
		times, target := r.verdict()
		cells := []string{workload, r.name, r.cell(millrace), r.cell(kafka3), r.cell(kafka4), r.cell(ceiling), times, target}
		if t.undelayed != nil {
			share := median(r.values[millrace]) / median(t.undelayed.rows[i].values[millrace])
			cells = append(cells, threeDigits(100*share)+"%")
		}
		line(cells...)
	}
	if strings.Contains(text.String(), coldMark) {
		text.WriteString("\n" + coldMark + " The JVM still spent over a tenth of its time on compiling, which may flatter Millrace.\n")
	}
	return text.String()
}

// salvage, deferred, prints what a run that fails had measured.
func (t *table) salvage(b *testing.B) {
	b.Helper()
	if b.Failed() {
		fmt.Printf("\n%v\n", t)
	}
}

// publish prints the table, and to keep it puts it between the manual's two marks of that name.
func (t *table) publish(b *testing.B, name string, keep bool) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	fmt.Printf("\n%v\n", t)
	if !keep {
		return
	}
	path, mark := filepath.Join(manual, "performance.md"), "<!-- "+name+" -->\n"
	page, err := os.ReadFile(path)
	harness.Check(b, err)
	parts := strings.Split(string(page), mark)
	if len(parts) != 3 {
		b.Fatalf("%s must have %q twice", path, mark)
	}
	parts[1] = t.String()
	harness.Check(b, os.WriteFile(path, []byte(strings.Join(parts, mark)), 0o644))
}

func TestTheTableFlattersNobody(t *testing.T) {
	results, g := new(table), goal{requestRate, 10}
	for s, requests := range map[side]int64{millrace: 9_999, kafka3: 500, kafka4: 1000} {
		r := round{spent: spent{cpu: time.Second}}
		if r.Requests, r.Elapsed = requests, time.Second; s == kafka3 {
			r.compiling = time.Second
		}
		results.addRound("Load", g, s, r)
	}
	const want = "| Load | requests/s | 10,000 | 500† | 1,000 |  | 9.99 | 10, **missed** |\n\n† The JVM"
	if !strings.Contains(results.String(), want) || !bytes.Contains(results.chart(), []byte(">9.99×<")) {
		t.Errorf("got\n%v\n%s", results, results.chart())
	}
}

func TestSlowSyncsShareKafkasFigures(t *testing.T) {
	results := tables{syncing: new(table)}
	results[syncingSlowly] = &table{undelayed: results[syncing]}
	brokers, restart := results.contestants(millrace, kafka3), durableLives[0].goals[0]
	for i, value := range []float64{150, 300, 600} {
		for _, table := range results.of(brokers[i]) {
			table.add("Restart", restart, brokers[i].side, value)
		}
	}
	for m, want := range map[mode]string{
		syncing:       "| 150 | 600 |  |  | 4 | under 200 |\n",
		syncingSlowly: "| 300 | 600 |  |  | 2 | under 200, **missed** | 200% |\n",
	} {
		if !strings.HasSuffix(results[m].String(), want) {
			t.Errorf("got\n%v", results[m])
		}
	}
}

func TestAStallOfKafkaMeetsNoTarget(t *testing.T) {
	results, g := new(table), goal{deliveryP99, 8}
	for _, kafka := range []float64{300, 1000, 9000} {
		results.add("Load", g, millrace, 100)
		results.add("Load", g, kafka3, kafka)
	}
	const want = "| 100 ±0% | 1,000 ±435% |  |  | too noisy | 8, **missed** |"
	if !strings.Contains(results.String(), want) || !bytes.Contains(results.chart(), []byte(">too noisy<")) {
		t.Errorf("got\n%v\n%s", results, results.chart())
	}
}
