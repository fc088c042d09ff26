// Users' text only ever goes into the page as text nodes, so markup in an arm's name stays text.

export const $ = (id) => document.getElementById(id);

export function element(tag, { style, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  Object.assign(node.style, style);
  node.append(...children.filter(Boolean));
  return node;
}

// Leaves the nodes alone if nothing has changed, so that a refresh takes no focus or selection away.
export function fill(parent, children) {
  const same = children.length === parent.children.length && children.every((node, n) => node.isEqualNode(parent.children[n]));
  if (!same) parent.replaceChildren(...children);
}

const COLOURS = ["#4263eb", "#f08c00", "#12b886", "#e64980", "#7950f2", "#15aabf", "#82c91e", "#a9744f"];
export const REST = "#98a0b3";
export const colourOf = (place) => COLOURS[place % COLOURS.length];

const format = (options) => (value) => (value === null ? "–" : new Intl.NumberFormat(undefined, options).format(value));
export const count = format({ maximumFractionDigits: 0 });
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = format({ style: "percent", maximumSignificantDigits: 3 });
export const change = format({ style: "percent", maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const decimal = format({ maximumSignificantDigits: 3 });

// Rewards between 0 and 1 are rates.
export const rewardFormat = ({ reward }) => (reward.range[0] === 0 && reward.range[1] === 1 ? percent : decimal);
