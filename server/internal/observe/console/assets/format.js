// Figures and names as people read them.

export const unknown = '–';

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

const orUnknown = (format) => (value) => (value == null ? unknown : format(value));

export const count = orUnknown(whole.format);

export const roughly = orUnknown(compact.format);

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const bytes = orUnknown((n) => {
  const units = ['B', 'kB', 'MB', 'GB', 'TB', 'PB'];
  let unit = 0;
  for (; n >= 999.5 && unit < units.length - 1; unit++) n /= 1000;
  return `${short.format(n)} ${units[unit]}`;
});

export const latency = orUnknown((seconds) => {
  if (seconds === 0) return '0';
  if (seconds < 1e-3) return `${short.format(seconds * 1e6)} µs`;
  return seconds < 1 ? `${short.format(seconds * 1e3)} ms` : `${short.format(seconds)} s`;
});

export const duration = orUnknown((seconds) => {
  const s = Math.max(0, Math.round(seconds));
  if (s < 120) return `${s} s`;
  if (s < 2 * 3600) return `${Math.floor(s / 60)} min`;
  return s < 2 * 86400 ? `${Math.floor(s / 3600)} h` : `${count(Math.floor(s / 86400))} days`;
});

// printable spells out the characters that would hide or reorder a name, and cuts one that would fill the page.
export function printable(name, limit = 300) {
  const shown = name.length > limit ? `${name.slice(0, limit).toWellFormed()}…` : name;
  return shown.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}
