// The first page: the cluster's health and this broker's traffic.

import { chart } from './chart.js';
import { html } from './dom.js';
import { bytes, count, duration, latency, plural, printable, roughly, unknown } from './format.js';
import { badge, card, figures, heading, muted, named, note, table } from './parts.js';

const perSecond = (format) => (value) => (value == null ? unknown : `${format(value)}/s`);

const latencyChart = (title, api, hint) => chart({
  title, hint, format: latency, floor: 1e-4,
  lines: [{ label: 'Median', value: (s) => s[api]?.median }, { label: '99th percentile', value: (s) => s[api]?.p99 }],
});

const charts = () => html('div', { class: 'charts' },
  chart({
    title: 'Throughput', format: perSecond(bytes), floor: 1000,
    lines: [{ label: 'In', value: (s) => s.bytesIn }, { label: 'Out', value: (s) => s.bytesOut }],
  }),
  chart({ title: 'Records', format: perSecond(roughly), floor: 10, lines: [{ label: 'In', value: (s) => s.recordsIn }] }),
  latencyChart('Produce latency', 'produce'),
  latencyChart('Fetch latency', 'fetch', 'without the wait for records'));

const brokerColumns = (cluster, status) => [
  {
    title: 'Broker',
    cell: (b) => [
      html('strong', {}, String(b.id)),
      b.id === cluster.controller && badge('Controller', 'accent'),
      b.id === status.broker && badge('This broker'),
      !b.live && badge('Down', 'bad'),
    ],
  },
  { title: 'Advertised listeners', wide: true, cell: (b) => b.listeners?.map((listener) => html('div', {}, named(listener))) ?? muted(unknown) },
  { title: 'Rack', cell: (b) => (b.rack ? named(b.rack) : muted(unknown)) },
  { title: 'Leads', numeric: true, cell: (b) => count(b.leads) },
  { title: 'Replicas', numeric: true, cell: (b) => count(b.replicas) },
];

const sentence = (text) => html('div', { class: 'sentence' }, printable(text, Infinity));

const faultColumns = [
  { title: 'Fault', cell: (f) => badge(f.kind, 'bad') },
  {
    title: 'Where',
    wide: true,
    cell: (f) => [
      f.topic && html('div', {}, named(`${f.topic}-${f.partition}`), f.offsets && `, offsets ${f.offsets.first} to ${f.offsets.last}`),
      f.directory && html('div', {}, muted(named(f.directory))),
    ],
  },
  { title: 'Cause', wide: true, cell: (f) => sentence(f.cause) },
  { title: 'Next step', wide: true, cell: (f) => sentence(f.next) },
];

const faults = ({ faults: listed, unlistedFaults }, status) => listed.length + unlistedFaults > 0 &&
  card(`Faults on broker ${status.broker}`,
    listed.length > 0 && table('Faults', faultColumns, listed),
    unlistedFaults > 0 && note(`Not shown here: ${plural(unlistedFaults, 'fault')}.`));

export function overview(cluster, status) {
  const live = cluster.brokers.filter((b) => b.live).length;
  const trouble = (label, n, tone) => ({ label, value: count(n), tone: n > 0 && tone, href: n > 0 && '#/topics?only=trouble' });
  return [
    heading([], 'Overview', status.cluster ? ['Cluster ', named(status.cluster)] : 'The cluster', `, as broker ${status.broker} sees it. Up for ${duration(status.uptimeMs / 1000)}.`),
    figures(
      { label: 'Brokers', value: live < cluster.brokers.length ? `${live} of ${cluster.brokers.length}` : count(live), tone: live < cluster.brokers.length && 'warn' },
      { label: 'Controller', value: cluster.controller < 0 ? 'None' : `Broker ${cluster.controller}`, tone: cluster.controller < 0 && 'bad' },
      { label: 'Topics', value: count(cluster.topics), href: '#/topics' },
      { label: 'Partitions', value: count(cluster.partitions) },
      trouble('Under-replicated', cluster.underReplicated, 'warn'),
      trouble('Offline', cluster.offline, 'bad')),
    faults(cluster, status),
    html('section', {}, html('h2', {}, `Traffic on broker ${status.broker}`), charts()),
    card('Brokers', table('Brokers', brokerColumns(cluster, status), cluster.brokers)),
  ];
}
