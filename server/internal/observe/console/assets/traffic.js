// The recent past of the broker's counters. The broker keeps none: it begins when the page is opened.

export const windowMs = 5 * 60 * 1000;

// Readings closer than this make noisy rates; ones further apart leave a gap in the charts.
const shortestMs = 900;
const longestMs = 90 * 1000;

// Each sample describes the time between two readings. One with nothing but a time is a gap.
export const samples = [];

let previous = null;

export function record({ traffic, uptimeMs }) {
  const reading = traffic && { ...traffic, uptimeMs, time: Date.now() };
  if (reading && previous) {
    const elapsed = uptimeMs - previous.uptimeMs;
    if (elapsed >= 0 && elapsed < shortestMs) return;
    const restarted = elapsed < 0 || reading.bytesIn < previous.bytesIn || reading.bytesOut < previous.bytesOut;
    samples.push(restarted || elapsed > longestMs ? { time: reading.time } : between(previous, reading));
  } else if (previous) {
    samples.push({ time: Date.now() });
  }
  previous = reading;
  while (samples.length > 0 && samples[0].time < samples.at(-1).time - windowMs) samples.shift();
}

function between(before, after) {
  const rate = (counter) => ((after[counter] - before[counter]) * 1000) / (after.uptimeMs - before.uptimeMs);
  const percentiles = (api) => {
    const counts = after[api].map((n, i) => n - before[api][i]);
    return { median: quantile(0.5, after.bounds, counts), p99: quantile(0.99, after.bounds, counts) };
  };
  return {
    time: after.time,
    bytesIn: rate('bytesIn'), bytesOut: rate('bytesOut'), recordsIn: rate('recordsIn'),
    produce: percentiles('produce'), fetch: percentiles('fetch'),
  };
}

// quantile interpolates within a bucket, as Prometheus does. The last count is of what exceeds every bound.
export function quantile(q, bounds, counts) {
  let rank = q * counts.reduce((sum, n) => sum + n, 0);
  if (rank <= 0) return null;
  for (const [i, bound] of bounds.entries()) {
    const floor = bounds[i - 1] ?? 0;
    if (rank <= counts[i]) return floor + ((bound - floor) * rank) / counts[i];
    rank -= counts[i];
  }
  return bounds.at(-1);
}
