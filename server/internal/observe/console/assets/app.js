// Asks the broker for the current page every two seconds, and shows it.

import { pointAt } from './chart.js';
import { html, show } from './dom.js';
import { count, plural, printable } from './format.js';
import { group, groups } from './groups.js';
import { overview } from './overview.js';
import { partition } from './partition.js';
import { badge, blank, card, link, named, note } from './parts.js';
import { currentRoute, linkWith } from './route.js';
import { topic, topics } from './topics.js';
import { record } from './traffic.js';

const refreshMs = 2000;
const patienceMs = 10_000;
const typingMs = 150;

const silent = 'The broker does not answer.';

const pages = new Map([
  ['overview', { section: 'overview', render: overview }],
  ['topics', { section: 'topics', render: topics }],
  ['topic', { section: 'topics', render: topic }],
  ['partition', { section: 'topics', render: partition }],
  ['groups', { section: 'groups', render: groups }],
  ['group', { section: 'groups', render: group }],
]);

const main = document.querySelector('main');
const pause = document.querySelector('#pause');

let status = null; // the broker's last word on itself
let content = () => card(null, blank('Loading…'));
let contentOf = null; // the name of the page that content draws
let answeredAt = null;
let failure = null; // why the last refresh failed
let paused = false;
let timer = null;
let request = null;

async function read(path, signal) {
  const response = await fetch(`data/${path}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]) });
  return response.ok ? { data: await response.json() } : { refusal: await response.text(), code: response.status };
}

function notServing({ state, loading }) {
  const titles = { Starting: 'The broker is starting', RecoveringFromUncleanShutdown: 'Recovering after an unclean shutdown' };
  if (!titles[state]) return card(null, blank('The broker is stopping', 'This page carries on when it is back.'));
  return card(null, blank(titles[state],
    loading?.logs > 0 && [
      html('progress', { value: loading.logsLoaded, max: loading.logs, 'aria-label': 'Logs loaded' }),
      `${count(loading.logsLoaded)} of ${plural(loading.logs, 'log')} loaded`,
      loading.segmentsRecovered > 0 && `, ${plural(loading.segmentsRecovered, 'segment')} recovered`, '.', html('br'),
    ],
    'This page carries on once the broker serves.'));
}

// load returns a function that draws the route.
async function load({ name, query }, signal) {
  const answer = await read('status', signal);
  if (!answer.data) throw new Error([401, 403, 429].includes(answer.code) ? printable(answer.refusal.trim()) : `${silent} A proxy gave status ${answer.code}.`);
  status = answer.data;
  record(status);
  if (!status.serving) return () => notServing(status);
  if (!pages.has(name)) return () => card(null, blank('There is no such page', link('#/', 'Go to the overview')));
  if (document.hidden && name === contentOf) return content; // the charts need only the status
  const { data, refusal, code } = await read(`${name}?${query}`, signal);
  if (data) return () => pages.get(name).render(data, status);
  return () => card(null, blank(code === 404 ? 'Not found' : 'Not available', printable(refusal.trim())));
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const { signal } = (request = new AbortController());
  const route = currentRoute();
  try {
    content = await load(route, signal);
    [contentOf, answeredAt, failure] = [route.name, new Date(), null];
  } catch (error) {
    if (signal.aborted) return;
    failure = error.name === 'Error' ? error.message : silent;
    record({});
  }
  if (!paused) timer = setTimeout(refresh, refreshMs);
  main.removeAttribute('aria-busy');
  draw();
}

function standing() {
  if (failure) return badge('Disconnected', 'bad');
  if (!status) return badge('Connecting');
  if (paused) return badge('Paused');
  if (status.ready) return status.degraded ? badge('Degraded', 'warn') : badge('Running', 'good');
  if (status.state === 'RunningAsBroker') return badge('Not ready', 'warn');
  return badge({ Starting: 'Starting', RecoveringFromUncleanShutdown: 'Recovering' }[status.state] ?? 'Stopping', 'warn');
}

function account({ user, possible }) {
  if (user) return named(user, 40);
  return possible && link('login', 'Log in');
}

function rights({ user, possible }) {
  return note('Only the topics and groups that ', named(`User:${user || 'ANONYMOUS'}`, 80), ' may describe are shown. The overview counts all.',
    !possible && ' Logging in takes HTTPS.');
}

function draw() {
  show(main, content(), status?.serving && [!status.ready && note(`Not ready: ${status.reason}.`), status.login && rights(status.login)]);
  show(document.querySelector('#login'), status?.serving && status.login && account(status.login));
  main.classList.toggle('stale', failure != null);
  show(document.querySelector('#standing'), standing());
  show(document.querySelector('#alert'), failure && html('p', {}, failure,
    answeredAt && ` What you see is from ${answeredAt.toLocaleTimeString()}.`, !paused && ' Trying again…'));
  for (const tab of document.querySelectorAll('[data-section]')) {
    tab.ariaCurrent = tab.dataset.section === pages.get(currentRoute().name)?.section ? 'page' : null;
  }
  document.title = [main.querySelector('h1')?.textContent, 'Millrace'].filter(Boolean).join(' · ');
}

addEventListener('hashchange', () => {
  if (currentRoute().name !== contentOf) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  main.setAttribute('aria-busy', 'true');
  refresh();
});

document.addEventListener('visibilitychange', () => document.hidden || paused || refresh());

pause.addEventListener('click', () => {
  paused = !paused;
  pause.textContent = paused ? 'Resume' : 'Pause';
  refresh();
});

main.addEventListener('input', ({ target }) => {
  history.replaceState(null, '', linkWith({ q: target.value, page: '' }));
  request?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, typingMs);
});

addEventListener('keydown', (event) => {
  const box = main.querySelector('input');
  if (event.key === '/' && box && event.target !== box && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    box.focus();
  }
});

addEventListener('pointermove', ({ target, clientX }) => {
  const plot = target.closest?.('.plot')?.getBoundingClientRect();
  if (pointAt(plot ? (clientX - plot.left) / plot.width : null)) draw();
});

draw();
refresh();
