// Building and updating elements. Strings only ever become text nodes or
// attribute values, so no name that a client chose can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// show makes parent hold children. It keeps the nodes that it can, so that
// focus, selection and scrolling survive a refresh.
export function show(parent, ...children) {
  patchChildren(parent, html('div', {}, children));
}

function patchChildren(current, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, i) => (current.childNodes[i] ? patch(current.childNodes[i], child) : current.append(child)));
  while (current.childNodes.length > children.length) current.lastChild.remove();
}

function patch(current, wanted) {
  if (current.nodeName !== wanted.nodeName || current.namespaceURI !== wanted.namespaceURI) {
    current.replaceWith(wanted);
  } else if (current.nodeType === Node.TEXT_NODE) {
    if (current.data !== wanted.data) current.data = wanted.data;
  } else {
    for (const name of current.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) current.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (current.getAttribute(name) !== value) current.setAttribute(name, value);
    }
    if (current instanceof HTMLInputElement && current !== document.activeElement) current.value = wanted.value;
    patchChildren(current, wanted);
  }
}
