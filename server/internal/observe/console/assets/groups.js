// The list of groups, and one group.

import { html } from './dom.js';
import { count, duration, plural, unknown } from './format.js';
import { badge, blank, card, figures, groupName, heading, link, muted, named, note, pagedTable, search, toolbar, totalLag } from './parts.js';
import { parameter, partitionLink } from './route.js';

const tones = { Stable: 'good', PreparingRebalance: 'warn', CompletingRebalance: 'warn', Assigning: 'warn', Reconciling: 'warn' };

const state = (group) => badge(group.state, tones[group.state]);

const groupColumns = [
  { title: 'Group', sort: 'name', cell: groupName },
  { title: 'Type', wide: true, cell: (g) => g.type },
  { title: 'State', cell: state },
  { title: 'Members', numeric: true, cell: (g) => count(g.omitted ? null : g.members) },
  { title: 'Partitions', numeric: true, cell: (g) => count(g.omitted ? null : g.partitions) },
  { title: 'Lag', sort: 'lag', numeric: true, cell: totalLag },
  { title: 'Behind by', sort: 'time', numeric: true, cell: (g) => duration(g.lagSeconds) },
];

const noGroups = () => (parameter('q')
  ? blank('No group matches', 'Try a shorter part of the name.')
  : blank('No groups here', 'A group appears when a consumer joins it or commits an offset.'));

export const groups = ({ groups: list, loading, groupsElsewhere }, status) => [
  heading([], 'Groups', `${plural(list.total, 'group')} ${parameter('q') ? 'found' : `coordinated by broker ${status.broker}`}. Lag is in records.`),
  toolbar(search('Search groups')),
  card(null, list.total > 0 ? pagedTable('Groups', groupColumns, list) : noGroups()),
  loading && note('Some groups are still being loaded, and are missing from this list.'),
  groupsElsewhere && note('Other brokers coordinate the cluster’s other groups. Their consoles show them, and ', html('code', {}, 'millrace group list'), ' shows all.'),
];

const offsetColumns = (type) => [
  { title: 'Partition', cell: (o) => link(partitionLink(o.topic, o.index), named(`${o.topic}-${o.index}`)) },
  { title: 'Read by', wide: true, cell: (o) => (o.client == null ? muted(unknown) : named(o.client, 80)) },
  { title: type === 'share' ? 'Start offset' : 'Committed', numeric: true, cell: (o) => count(o.committed) },
  { title: 'High watermark', numeric: true, cell: (o) => count(o.highWatermark) },
  { title: 'Lag', numeric: true, cell: (o) => count(o.lag) },
  { title: 'Behind by', numeric: true, cell: (o) => duration(o.lagSeconds) },
];

const memberColumns = [
  { title: 'Client', cell: (m) => named(m.client, 120) },
  { title: 'Member', wide: true, cell: (m) => [named(m.id, 160), m.instance && html('div', {}, muted('instance '), named(m.instance, 120))] },
  { title: 'Host', cell: (m) => named(m.host.replace(/^\//, '')) },
  { title: 'Assigned', numeric: true, cell: (m) => count(m.partitions) },
];

export function group({ summary, coordinator, protocolType, protocol, offsets, members }, status) {
  const title = (...detail) => heading([link('#/groups', 'Groups')], named(summary.id), detail);
  if (coordinator !== status.broker) {
    const where = coordinator < 0 ? 'It has no coordinator at present.' : `If it exists, the console of broker ${coordinator} shows it.`;
    return [title(), card(null, blank('Not on this broker', `Broker ${status.broker} does not coordinate this group, so it knows nothing of it. ${where}`))];
  }
  return [
    title(state(summary), protocolType && [' Type ', named(protocolType, 80)], protocol && [summary.type === 'classic' ? ', protocol ' : ', assignor ', named(protocol, 80)]),
    figures(
      { label: 'Members', value: count(summary.members) },
      { label: 'Partitions', value: count(summary.partitions) },
      { label: 'Lag, in records', value: totalLag(summary) },
      { label: 'Behind by', value: duration(summary.lagSeconds) }),
    card('Offsets', offsets.total > 0 ? pagedTable('Offsets', offsetColumns(summary.type), offsets) : blank('No offsets', 'The group has committed none.')),
    summary.unmeasured > 0 && note(`The lag of ${plural(summary.unmeasured, 'partition')} is not known: the leader is down or has not answered yet, ${summary.type === 'share' ? 'no member has fetched there yet, ' : ''}or this broker has more offsets than it measures.`),
    summary.unmeasured === 0 && summary.partitions > 0 && summary.lagSeconds == null &&
      note('The lag in time is not known for a partition that Apache Kafka leads, or whose records have no timestamps.'),
    card('Members', members.total > 0 ? pagedTable('Members', memberColumns, members, 'members') : blank('No members', 'No client is in the group at present.')),
  ];
}
