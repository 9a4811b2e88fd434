// The list of topics, and one topic.

import { html } from './dom.js';
import { bytes, count, plural, unknown } from './format.js';
import { badge, blank, card, figures, heading, health, leader, link, muted, named, note, pagedTable, replicas, search, toolbar, troubleFilter } from './parts.js';
import { parameter, partitionLink, topicLink } from './route.js';

const sizeHere = (topic) => (topic.hosted > 0 ? bytes(topic.bytes) : unknown);

const topicColumns = [
  { title: 'Topic', sort: 'name', cell: (t) => [link(topicLink(t.name), named(t.name)), t.internal && badge('Internal')] },
  { title: 'State', cell: health },
  { title: 'Partitions', sort: 'partitions', numeric: true, cell: (t) => count(t.partitions) },
  { title: 'Replication', numeric: true, cell: (t) => count(t.replication) },
  { title: 'Size here', sort: 'size', numeric: true, cell: sizeHere },
];

const allInSync = () => blank('Nothing needs attention', 'Every partition has a leader, and all its replicas are in sync.');

function noTopics() {
  if (parameter('q')) return blank('No topic matches', 'Try a shorter part of the name.');
  if (parameter('only')) return allInSync();
  return blank('No topics yet', 'Make one with ', html('code', {}, 'millrace topic create orders'), '.');
}

export const topics = (list, status) => [
  heading([], 'Topics', `${plural(list.total, 'topic')}${parameter('q') || parameter('only') ? ' found' : ''}. Sizes count the replicas on broker ${status.broker}.`),
  toolbar(search('Search topics'), troubleFilter()),
  card(null, list.total > 0 ? pagedTable('Topics', topicColumns, list) : noTopics()),
];

const partitionColumns = (name) => [
  { title: 'Partition', cell: (p) => link(partitionLink(name, p.index), named(`${name}-${p.index}`)) },
  { title: 'Leader', cell: leader },
  { title: 'Replicas', cell: replicas },
  { title: 'In sync', cell: (p) => p.isr?.join(', ') ?? unknown },
  { title: 'Log start', numeric: true, cell: (p) => count(p.log?.start) },
  { title: 'High watermark', numeric: true, cell: (p) => count(p.log?.highWatermark) },
  { title: 'Size', numeric: true, cell: (p) => (p.log ? bytes(p.log.bytes) : muted('Not here')) },
];

export const topic = ({ summary, partitions }, status) => [
  heading([link('#/topics', 'Topics')], named(summary.name), health(summary), summary.internal && badge('Internal')),
  figures(
    { label: 'Partitions', value: count(summary.partitions) },
    { label: 'Replication', value: count(summary.replication) },
    { label: 'Replicas here', value: count(summary.hosted) },
    { label: 'Size here', value: sizeHere(summary) }),
  toolbar(html('h2', {}, 'Partitions'), troubleFilter()),
  card(null, partitions.total > 0 ? pagedTable('Partitions', partitionColumns(summary.name), partitions) : allInSync()),
  summary.hosted < summary.partitions &&
    note(`Broker ${status.broker} holds no log for ${count(summary.partitions - summary.hosted)} of these partitions, so it does not know their offsets and sizes. The consoles of their leaders do.`),
];
