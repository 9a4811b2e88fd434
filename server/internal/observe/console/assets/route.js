// The address of a page is #/name?query. The query goes to the broker as it is.

export function currentRoute() {
  const [, name, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { name: name || 'overview', query };
}

export const parameter = (name) => new URLSearchParams(currentRoute().query).get(name) ?? '';

// linkWith is the current page with some parameters changed, or dropped if empty.
// The others are not decoded, because a group's id need not be UTF-8.
export function linkWith(changes) {
  const { name, query } = currentRoute();
  const kept = query.split('&').filter((pair) => pair && !Object.hasOwn(changes, pair.split('=')[0]));
  const changed = new URLSearchParams(Object.entries(changes).filter(([, value]) => value !== ''));
  return `#/${name}?${[...kept, String(changed)].filter(Boolean).join('&')}`;
}

export const topicLink = (topic) => `#/topic?${new URLSearchParams({ topic })}`;

export const partitionLink = (topic, index) => `#/partition?${new URLSearchParams({ topic, index })}`;

export const groupLink = (group) => `#/group?id=${group.escapedId}`;
