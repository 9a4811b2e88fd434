// Line charts of the samples in traffic.js.

import { html, svg } from './dom.js';
import { duration } from './format.js';
import { samples, windowMs } from './traffic.js';

// How far across a chart the pointer is, from 0 to 1, or null. Every chart then shows that moment.
let pointer = null;

export function pointAt(fraction) {
  const moved = pointer !== fraction;
  pointer = fraction;
  return moved;
}

// The time axis grows in steps, so that the first few samples are not lost in a corner.
function axis() {
  const end = samples.at(-1)?.time ?? 0;
  const age = end - (samples[0]?.time ?? 0);
  const span = [30_000, 60_000, 120_000].find((ms) => age <= ms) ?? windowMs;
  return { end, span, x: (sample) => 100 - (100 * (end - sample.time)) / span };
}

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((step) => value <= step * magnitude) ?? 10);
}

// runs splits a line where it has no value.
function runs(value, x, top) {
  const all = [[]];
  for (const sample of samples) {
    if (value(sample) == null) all.push([]);
    else all.at(-1).push([x(sample).toFixed(2), (100 - (100 * value(sample)) / top).toFixed(2)]);
  }
  return all.filter((run) => run.length > 0);
}

// chart draws lines of {label, value}. Its scale reaches at least floor.
export function chart({ title, hint, format, floor, lines }) {
  const { end, span, x } = axis();
  const top = roundUp(Math.max(floor, ...lines.flatMap(({ value }) => samples.map((sample) => value(sample) ?? 0))));
  const distance = (sample) => Math.abs(x(sample) - 100 * (pointer ?? 1));
  const shown = samples.reduce((best, sample) => (distance(sample) < distance(best) ? sample : best), samples[0]);
  const drawn = lines.map(({ value }) => runs(value, x, top));
  const waiting = samples.some((sample) => 'bytesIn' in sample) ? 'No requests' : 'Measuring…';

  return html('figure', { class: 'card chart' },
    html('figcaption', {},
      html('h3', {}, title, hint && html('small', {}, hint)),
      html('dl', {}, lines.map(({ label, value }, i) =>
        html('div', { class: `series-${i}` }, html('dt', {}, label), html('dd', {}, format(shown && value(shown))))))),
    html('div', { class: 'scale', 'aria-hidden': 'true' }, [top, top / 2, 0].map((value) => html('span', {}, format(value)))),
    html('div', { class: 'plot' },
      svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title} over the last ${duration(span / 1000)}` },
        svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
        drawn.map((line, i) => svg('g', { class: `series-${i}` },
          svg('path', { class: 'area', d: line.map((run) => `M${run[0][0]},100L${run.join('L')}V100Z`).join('') }),
          svg('path', { class: 'line', d: line.map((run) => `M${run.join('L')}h0`).join('') }))).reverse(),
        pointer != null && shown && svg('path', { class: 'cursor', d: `M${x(shown)} 0V100` })),
      drawn.flat().length === 0 && html('span', {}, waiting)),
    html('div', { class: 'times', 'aria-hidden': 'true' },
      html('span', {}, `${duration(span / 1000)} earlier`),
      html('span', {}, shown && new Date(pointer == null ? end : shown.time).toLocaleTimeString())));
}
