import { badge, el, fill, get, latest, reason, seconds, watch } from "./dom.js";
import { filterForm } from "./filters.js";

const PAGE = 100;
const COLUMNS = ["Outcome", "Request", "Model", "First token", "Duration", "Arrivals", "What happened"];

function sparkline(digits) {
  if (!digits) return el("span", { class: "soft" }, "–");
  const silent = Math.round((100 * digits.replaceAll(/[1-9]/g, "").length) / digits.length);
  const bars = [...digits].map((digit) => el("i", { class: digit === "0" && "none", style: { height: `${1 + digit * 1.8}px` } }));
  return el("span", { class: "spark", role: "img", "aria-label": `silent for ${silent}% of the time` }, bars);
}

function row(recording) {
  const time = (ms) => el("td", { class: "number" }, ms == null ? "–" : seconds(ms));
  const started = recording.started_at ? new Date(recording.started_at).toLocaleString() : "time unknown";
  const link = el("a", { href: `/recordings/${recording.id}`, id: `open-${recording.id}` }, recording.request_id);
  return el(
    "tr",
    { onclick: (event) => event.target === link || String(getSelection()) || link.click() },
    el("td", {}, badge(recording.outcome, recording.broken)),
    el("td", { class: "request" }, link, el("small", {}, `#${recording.id} · ${started}`)),
    el("td", { class: "model" }, recording.model ?? `${recording.method} ${recording.path}`),
    time(recording.first_token_ms),
    time(recording.duration_ms),
    el("td", {}, sparkline(recording.sparkline)),
    el("td", { class: "why" }, el("div", {}, recording.retry_of && `Retry of #${recording.retry_of}: `, reason(recording.verdict))),
  );
}

const welcome = () =>
  el(
    "div",
    { class: "notice" },
    el("h2", {}, "Nothing is recorded yet"),
    el("p", {}, "Run your app through ssetape, and its streams appear here as they arrive:"),
    el("pre", {}, "ssetape record -- python app.py"),
    el("p", {}, "Or bring a capture that you already have:"),
    el("pre", {}, "ssetape import capture.har"),
  );

function moveFocus(event) {
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const link = step && event.target.closest("tr")?.[step]?.querySelector("a");
  if (link) {
    event.preventDefault();
    link.focus();
  }
}

export async function listPage(main) {
  let limit = PAGE;
  let shown = "";
  const results = el("div", { onkeydown: moveFocus });
  const refresh = latest(async () => {
    const found = await get("recordings", { ...filters.query(), limit }).catch((error) => ({ error: error.message }));
    if (shown === (shown = JSON.stringify(found))) return;
    const focused = document.activeElement.id;
    filters.form.hidden = Boolean(found.empty);
    if (found.empty) fill(results, welcome());
    else if (!found.rows?.length) fill(results, el("p", { class: "notice" }, found.error ?? "No recordings match."));
    else {
      const head = el("tr", {}, COLUMNS.map((name) => el("th", { scope: "col" }, name)));
      const more = el("button", { id: "more", onclick: () => refresh((limit += PAGE)) }, "Show more");
      fill(results, el("table", { class: "list" }, el("thead", {}, head), el("tbody", {}, found.rows.map(row))), found.more && more);
    }
    if (focused) document.getElementById(focused)?.focus();
  });
  const filters = filterForm(refresh);
  fill(main, el("h1", { class: "unseen" }, "Recordings"), filters.form, results);
  await watch(refresh);
}
