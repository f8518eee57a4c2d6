import { badge, count, el, fill, get, latest, seconds, watch } from "./dom.js";
import { filterForm } from "./filters.js";

const FIGURES = { first_byte_ms: "First byte", first_token_ms: "First token", longest_gap_ms: "Longest gap", duration_ms: "Duration" };

const bar = (share, tone) => el("span", { class: "track" }, el("i", { class: tone, style: { width: `${100 * share}%` } }));

function card(group, longest) {
  const outcomes = Object.entries(group.outcomes).map(([outcome, number]) =>
    el("div", { class: "bar" }, badge(outcome), bar(number / group.count, outcome), number.toLocaleString("en")),
  );
  const figures = Object.entries(FIGURES).map(([name, label]) =>
    el(
      "div",
      {},
      el("h3", {}, label),
      group[name]
        ? Object.entries(group[name]).map(([rank, ms]) => el("div", { class: "bar" }, el("span", {}, rank), bar(ms / longest[name], rank), seconds(ms)))
        : el("p", { class: "soft" }, "unknown"),
    ),
  );
  const share = ((100 * group.broken) / group.count).toFixed(1);
  return el(
    "section",
    { class: "card" },
    el("h2", {}, group.model ?? "No model", el("small", {}, ` at ${group.host ?? "an unknown host"}`)),
    el("p", {}, `${count(group.count, "recording")}, ${group.broken.toLocaleString("en")} broken (${share}%)`),
    el("div", { class: "charts" }, el("div", { class: "outcomes" }, el("h3", {}, "Outcomes"), outcomes), figures),
  );
}

export async function statsPage(main) {
  document.title = "Stats · ssetape";
  const results = el("div");
  const refresh = latest(async () => {
    try {
      const groups = await get("stats", filters.query());
      // One scale for each figure, so that models can be compared down the page.
      const longest = Object.fromEntries(Object.keys(FIGURES).map((name) => [name, Math.max(1, ...groups.map((group) => group[name]?.p99 ?? 0))]));
      fill(results, groups.length ? groups.map((group) => card(group, longest)) : el("p", { class: "notice" }, "No recordings match."));
    } catch (error) {
      fill(results, el("p", { class: "notice" }, error.message));
    }
  });
  const filters = filterForm(refresh);
  fill(main, el("h1", { class: "unseen" }, "Stats"), filters.form, results);
  await watch(refresh);
}
