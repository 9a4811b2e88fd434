// One partition: a picture of its segments, with the groups that read it.

import { html, svg } from './dom.js';
import { bytes, count, duration, plural, unknown } from './format.js';
import { badge, blank, card, figures, groupName, heading, leader, link, muted, named, note, pagedTable, pager, replicas } from './parts.js';
import { topicLink } from './route.js';

const percent = (value) => `${value.toFixed(3)}%`;

// layOut gives each block a left edge and a width, in percent. A fifth of the
// room is shared equally, so that a small or empty segment can still be seen.
function layOut(blocks) {
  const offsets = blocks.at(-1).end - blocks[0].base;
  let left = 0;
  return blocks.map((block) => {
    const width = offsets > 0 ? 20 / blocks.length + (80 * (block.end - block.base)) / offsets : 100 / blocks.length;
    left += width;
    return { ...block, left: left - width, width };
  });
}

function place(blocks, offset) {
  const block = blocks.findLast(({ base }) => base <= offset);
  if (!block) return 0;
  return block.left + (block.end > block.base ? block.width * Math.min(1, (offset - block.base) / (block.end - block.base)) : 0);
}

function strip(blocks, log) {
  const start = place(blocks, log.start);
  const mark = place(blocks, log.highWatermark);
  const span = (kind, left, right, ...content) =>
    svg('rect', { class: kind, x: percent(left), width: percent(Math.max(0, right - left)), y: 26, height: 56, rx: 4 }, content);
  const flag = (kind, at, y, text) => svg('g', { class: `flag ${kind}` },
    svg('line', { x1: percent(at), x2: percent(at), y1: Math.min(y - 12, 26), y2: Math.max(y + 3, 82) }),
    svg('text', { x: percent(at), y, dx: at > 50 ? -6 : 6, 'text-anchor': at > 50 ? 'end' : 'start' }, text));
  const describe = (b) => `${b.segments > 1 ? `${plural(b.segments, 'segment')}, offsets` : 'Offsets'} from ${count(b.base)}, ${bytes(b.bytes)}`;

  return svg('svg', { class: 'strip', height: 108, role: 'img', 'aria-label': `Segments from offset ${count(blocks[0].base)} to ${count(log.end)}` },
    blocks.map((b, i) => span(i === blocks.length - 1 ? 'segment active' : 'segment', b.left, b.left + b.width, svg('title', {}, describe(b)))),
    span('deleted', 0, start),
    span('uncommitted', mark, place(blocks, log.end)),
    flag('start', start, 101, 'Log start'),
    flag('mark', mark, 16, 'High watermark'));
}

function lane(blocks, log, reader) {
  const next = reader.committed ?? log.start;
  const at = percent(place(blocks, next));
  return html('li', {},
    html('div', {},
      html('span', {}, groupName(reader), next < log.start && badge('Before the log start', 'warn'), next > log.end && badge('Past the end', 'warn')),
      muted(`${reader.committed == null ? 'never committed' : `at ${count(next)}`}, lag ${count(reader.lag)}`)),
    svg('svg', { height: 14, 'aria-hidden': 'true' },
      svg('line', { class: 'track', x1: 0, x2: '100%', y1: 7, y2: 7 }),
      svg('line', { class: 'lag', x1: at, x2: percent(place(blocks, Math.max(next, log.highWatermark))), y1: 7, y2: 7 }),
      svg('circle', { cx: at, cy: 7, r: 5 })));
}

function picture({ log, blocks: plain, segments, readers }) {
  const blocks = layOut(plain);
  const key = (kind, text) => html('li', { class: kind }, text);
  return card('Log',
    html('div', { class: 'picture' },
      strip(blocks, log),
      readers.total > 0 ? html('ul', { class: 'lanes' }, readers.rows.map((reader) => lane(blocks, log, reader))) : html('p', { class: 'muted' }, 'No group reads this partition.'),
      html('ul', { class: 'key' },
        key('segment', blocks.length < segments.total ? `Up to ${count(blocks[0].segments)} segments a block` : 'Segment'), key('active', 'Active segment'),
        log.start > blocks[0].base && key('deleted', 'Deleted'),
        log.end > log.highWatermark && key('uncommitted', 'Not yet committed'),
        readers.total > 0 && key('lag', 'Lag'))),
    pager('Groups', readers, 'readers'));
}

const segmentColumns = [
  { title: 'File', cell: (s) => [named(s.file), s.active && badge('Active', 'accent')] },
  { title: 'Offsets', wide: true, cell: (s) => (s.end > s.base ? `${count(s.base)} – ${count(s.end - 1)}` : muted('Empty')) },
  { title: 'Size', numeric: true, cell: (s) => bytes(s.bytes) },
  { title: 'Last written', numeric: true, cell: (s) => (s.ageSeconds == null ? unknown : `${duration(s.ageSeconds)} ago`) },
];

function notHere(p, status) {
  const elsewhere = p.leader < 0 ? 'It has no leader at present.' : `Open the console of its leader, broker ${p.leader}.`;
  if (p.replicas.includes(status.broker)) {
    return blank('The log is not available', `Broker ${status.broker} is a replica of this partition, but its log is offline or not made yet. The broker’s own log says which.`);
  }
  return blank('Not on this broker', `Broker ${status.broker} is not a replica of this partition, so it knows nothing of its segments and offsets. ${elsewhere}`);
}

export function partition(p, status) {
  const title = heading([link('#/topics', 'Topics'), link(topicLink(p.topic), named(p.topic))], `Partition ${p.index}`,
    'Leader ', leader(p), `, epoch ${p.leaderEpoch}. Replicas `, replicas(p));
  if (!p.log) return [title, card(null, notHere(p, status))];
  return [
    title,
    figures(
      { label: 'Log start', value: count(p.log.start) },
      { label: 'Last stable', value: count(p.log.lastStable) },
      { label: 'High watermark', value: count(p.log.highWatermark) },
      { label: 'Log end', value: count(p.log.end) },
      { label: 'Segments', value: count(p.segments.total) },
      { label: 'Size', value: bytes(p.log.bytes) }),
    picture(p),
    p.leader !== status.broker && note(`This is the copy on broker ${status.broker}, which does not lead the partition. It may trail the leader’s, and its segments may begin at other offsets.`),
    p.groupsElsewhere && note(`Only the groups that broker ${status.broker} coordinates are drawn. Others may read this partition too.`),
    card('Segments, newest first', pagedTable('Segments', segmentColumns, p.segments)),
  ];
}
