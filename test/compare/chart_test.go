//go:build integration && linux

package compare

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// chart draws the rows that have a target, on a logarithmic scale.
func (t *table) chart() []byte {
	const left, top, rowHeight, perDecade = 400, 56, 22, 170
	rows := slices.DeleteFunc(slices.Clone(t.rows), func(r *row) bool { return r.times == 0 })
	bottom := top + rowHeight*len(rows)
	x := func(times float64) float64 { return left + perDecade*math.Log10(times) }
	svg := bytes.NewBufferString(fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 %d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="22" font-weight="bold">Times better than the better of %v and %v</text>
`, bottom+10, left, kafka3, kafka4))
	for _, times := range []float64{1, 3, 10, 30, 100} {
		fmt.Fprintf(svg, `<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%[1]f" y="%[4]d" text-anchor="middle" fill="#666">%g×</text>`+"\n", x(times), top-4, bottom, top-10, times)
	}
	for i, r := range rows {
		y, end, times := top+rowHeight*i, x(r.timesBetter()), ratio(r.timesBetter())+"×"
		if r.noisy() {
			end, times = left, tooNoisy
		} else if r.cold(kafka3) && r.cold(kafka4) {
			times += ", JVMs still compiling"
		}
		label := html.EscapeString(strings.ReplaceAll(r.workload, "`", "") + ": " + r.name)
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+13, label)
		fmt.Fprintf(svg, `<rect x="%.0f" y="%d" width="%.0f" height="16" fill="#2b7a9b"/>`, min(left, end), y, math.Abs(end-left))
		fmt.Fprintf(svg, `<text x="%.0f" y="%d">%s</text>`+"\n", max(left, end)+6, y+13, times)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
