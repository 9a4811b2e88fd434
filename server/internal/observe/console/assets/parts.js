// The pieces that pages are made of.

import { html } from './dom.js';
import { count, printable, unknown } from './format.js';
import { groupLink, linkWith, parameter } from './route.js';

export const link = (href, ...content) => html('a', { href }, content);

export const muted = (...content) => html('span', { class: 'muted' }, content);

// tone is good, warn, bad, accent or nothing.
export const badge = (text, tone = '') => html('span', { class: `badge ${tone}` }, text);

export const note = (...content) => html('p', { class: 'note' }, content);

export const blank = (title, ...detail) => html('div', { class: 'blank' }, html('strong', {}, title), html('p', {}, detail));

// named shows text that a client chose.
export const named = (text, limit) => (text ? html('bdi', { class: 'name' }, printable(text, limit)) : muted('(empty)'));

export const groupName = (group) => link(groupLink(group), named(group.id, 120));

export const heading = (trail, title, ...detail) =>
  html('div', { class: 'heading' },
    trail.length > 0 && html('nav', { 'aria-label': 'Breadcrumb' }, trail.map((step) => [step, html('span', { 'aria-hidden': 'true' }, '/')])),
    html('h1', {}, title),
    html('p', {}, detail));

export const card = (title, ...content) => html('section', { class: 'card' }, title && html('h2', {}, title), content);

// figures shows a row of {label, value, tone, href}.
export const figures = (...items) =>
  html('dl', { class: 'figures' }, items.map(({ label, value, tone, href }) =>
    html('div', { class: tone }, html('dt', {}, label), html('dd', {}, href ? link(href, value) : value))));

// table shows rows under columns of {title, cell, numeric, wide, sort}. The first column with a sort is the default order.
// On a narrow screen each row becomes a block, in which a wide cell has a line to itself.
export function table(label, columns, rows) {
  const order = parameter('sort') || columns.find((column) => column.sort)?.sort;
  const head = ({ title, numeric, sort }) =>
    html('th', { scope: 'col', class: numeric && 'numeric', 'aria-sort': sort != null && sort === order && (numeric ? 'descending' : 'ascending') },
      sort ? link(linkWith({ sort, page: '' }), title) : title);
  return html('div', { class: 'scroll', role: 'group', 'aria-label': label },
    html('table', {},
      html('thead', {}, html('tr', {}, columns.map(head))),
      html('tbody', {}, rows.map((row) =>
        html('tr', {}, columns.map(({ title, cell, numeric, wide }) => html('td', { class: numeric ? 'numeric' : wide && 'wide', 'data-title': title }, cell(row))))))));
}

// pager says which part of a list is shown, and moves through it by the parameter key.
export function pager(label, list, key = 'page') {
  if (list.pages <= 1) return null;
  const step = (text, page) =>
    html('a', page >= 1 && page <= list.pages && page !== list.page ? { href: linkWith({ [key]: page }) } : { 'aria-disabled': 'true', tabindex: -1 }, text);
  return html('nav', { class: 'pager', 'aria-label': `Pages of ${label.toLowerCase()}` },
    html('span', {}, `${count(list.skipped + 1)}–${count(list.skipped + list.rows.length)} of ${count(list.total)}`),
    html('div', {}, step('First', 1), step('Previous', list.page - 1), step('Next', list.page + 1), step('Last', list.pages)));
}

export const pagedTable = (label, columns, list, key) => [table(label, columns, list.rows), pager(label, list, key)];

export const toolbar = (...content) => html('div', { class: 'toolbar' }, content);

export const search = (label) =>
  html('input', { type: 'search', name: 'q', value: parameter('q'), placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/', autocomplete: 'off', spellcheck: 'false' });

// troubleFilter switches between every row and those with a partition that is offline, under-replicated or damaged.
export function troubleFilter() {
  const choice = (text, only) => html('a', { href: linkWith({ only, page: '' }), 'aria-current': parameter('only') === only && 'true' }, text);
  return html('nav', { class: 'choices', 'aria-label': 'Filter' }, choice('All', ''), choice('Needs attention', 'trouble'));
}

export function health({ offline, underReplicated, damaged }) {
  if (offline + underReplicated + damaged === 0) return badge('Healthy', 'good');
  return [
    offline > 0 && badge(`${count(offline)} offline`, 'bad'),
    damaged > 0 && badge(`${count(damaged)} damaged`, 'bad'),
    underReplicated > 0 && badge(`${count(underReplicated)} under-replicated`, 'warn'),
  ];
}

export const leader = (partition) => (partition.leader < 0 ? badge('None', 'bad') : String(partition.leader));

// replicas marks those that are offline, damaged or out of sync.
export const replicas = (partition) =>
  partition.replicas.map((id) => {
    if (partition.offline?.includes(id)) return badge(`${id} (offline)`, 'bad');
    if (partition.damagedOn === id) return badge(`${id} (damaged)`, 'bad');
    return partition.isr?.includes(id) ? badge(String(id)) : badge(`${id} (out of sync)`, 'warn');
  });

// totalLag is a lower bound while the lag of some partition is not known.
export function totalLag({ lag, partitions, unmeasured }) {
  if (partitions === unmeasured) return unknown;
  return unmeasured > 0 ? `≥ ${count(lag)}` : count(lag);
}
