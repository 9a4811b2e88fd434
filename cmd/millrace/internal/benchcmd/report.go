package benchcmd

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-broker/millrace/bench/load"
)

func rates(t load.Totals, over time.Duration) string {
	perSecond := func(n int64) int64 { return int64(float64(n) / max(over, time.Microsecond).Seconds()) }
	return fmt.Sprintf("%.1f MiB/s, %s records/s, %s requests/s",
		float64(perSecond(t.Bytes))/(1<<20), humanize.Comma(perSecond(t.Records)), humanize.Comma(perSecond(t.Requests)))
}

// progress returns a function that prints the rates since it was last called.
func progress(w io.Writer) func(load.Result) {
	var before load.Totals
	began := time.Now()
	last := began
	return func(r load.Result) {
		now := time.Now()
		done := load.Totals{Requests: r.Requests - before.Requests, Records: r.Records - before.Records, Bytes: r.Bytes - before.Bytes}
		fmt.Fprintf(w, "%4.0f s  %s\n", now.Sub(began).Seconds(), rates(done, now.Sub(last)))
		before, last = r.Totals, now
	}
}

func report(w io.Writer, r load.Result) error {
	fmt.Fprintf(w, "%s records, %s, in %v\n%s\n", humanize.Comma(r.Records), humanize.IBytes(uint64(r.Bytes)),
		r.Elapsed.Round(time.Millisecond), rates(r.Totals, r.Elapsed))
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	header := "\nms\tp50\tp90\tp99\tp99.9\tmax\t\n"
	for _, row := range []struct {
		name string
		load.Percentiles
	}{{"reply", r.Reply}, {"delivery", r.Delivery}} {
		if row.Max == 0 {
			continue
		}
		fmt.Fprint(table, header, row.name, "\t")
		for _, d := range []time.Duration{row.P50, row.P90, row.P99, row.P999, row.Max} {
			fmt.Fprintf(table, "%.3f\t", d.Seconds()*1000)
		}
		fmt.Fprintln(table)
		header = ""
	}
	return table.Flush()
}
