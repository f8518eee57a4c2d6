// Every page is built with these helpers, which only ever make text nodes of strings.

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

export const section = (title, ...children) => el("section", { "aria-label": title }, el("h2", {}, title), children);

export function seconds(ms) {
  if (ms == null) return "unknown";
  return ms < 100 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(ms < 10000 ? 2 : 1)} s`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const reason = (verdict) => verdict.slice(verdict.indexOf(":") + 1 || verdict.length).trim();
export const SIGNS = { complete: "✓", limited: "◐", streaming: "●", cancelled: "↩", interrupted: "✂", malformed: "≠", failed: "✕" };

export function badge(outcome, broken) {
  const tone = broken ? "bad" : outcome;
  return el("span", { class: `badge ${tone}` }, el("span", { "aria-hidden": "true" }, SIGNS[outcome]), outcome);
}

// How many of the sorted values are at most `limit`.
export function countUpTo(values, limit) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export async function get(path, query = {}) {
  const response = await fetch(`/api/${path}?${new URLSearchParams(query)}`);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

// Runs `work` for only the newest of the calls that come while it is busy.
export function latest(work) {
  let [busy, waiting] = [false, null];
  return async (...values) => {
    waiting = values;
    if (busy) return;
    busy = true;
    try {
      while (waiting) {
        const next = waiting;
        waiting = null;
        await work(...next);
      }
    } finally {
      busy = false;
    }
  };
}

// Calls `changed` now, and then whenever the store has changed, until it returns false.
export async function watch(changed) {
  const status = document.querySelector("#status");
  let version = await get("version");
  let going = (await changed()) !== false;
  (async () => {
    while (going) {
      await new Promise((resolve) => setTimeout(resolve, 300));
      if (document.hidden) continue;
      try {
        const now = await get("version");
        if (now !== version) going = (await changed()) !== false;
        [version, status.textContent] = [now, ""];
      } catch {
        status.textContent = "Not connected to ssetape";
      }
    }
  })();
}
