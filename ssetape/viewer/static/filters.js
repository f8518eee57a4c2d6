import { el, SIGNS } from "./dom.js";

// The filters of `ssetape list`. They live in the page's URL.
export function filterForm(changed) {
  const given = new URLSearchParams(location.search);
  const text = (name, label, placeholder) =>
    el("label", { class: name }, label, el("input", { type: "search", name, placeholder, value: given.get(name) }));
  const outcomes = Object.keys(SIGNS).map((name) => el("option", { selected: given.get("outcome") === name }, name));
  const form = el(
    "form",
    { class: "filters", role: "search", onsubmit: (event) => event.preventDefault() },
    text("search", "Search", "answer, error or request id"),
    el("label", {}, "Outcome", el("select", { name: "outcome" }, el("option", { value: "" }, "any"), outcomes)),
    text("model", "Model", "any"),
    text("tag", "Tag", "any"),
    text("since", "Since", "2h, 7d"),
    el("label", { class: "check" }, el("input", { type: "checkbox", name: "broken", checked: given.has("broken") }), "Broken only"),
  );
  const query = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  form.addEventListener("input", () => {
    history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(query())}`.replace(/\?$/, ""));
    changed();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input")) {
      event.preventDefault();
      form.search.focus();
    }
  });
  return { form, query };
}
