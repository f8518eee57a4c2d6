import { count, el } from "./dom.js";

const MOST = 20000;

// Long text shows its end, which is where a stream fails.
function passage(kind, title, text) {
  if (!text) return null;
  const body = el("pre", { tabindex: 0 }, text.slice(-MOST));
  const earlier = el("button", { onclick: () => ((body.textContent = text), earlier.remove()) }, `Show ${count(text.length - MOST, "earlier character")}`);
  return el("div", { class: `passage ${kind}` }, el("h3", {}, title), text.length > MOST && earlier, body);
}

function toolCall(call) {
  const state = call.complete ? el("span", { class: "soft" }, "complete") : el("span", { class: "badge bad" }, "✂ Incomplete: must not be run");
  return el(
    "div",
    { class: `passage tool ${call.complete ? "" : "half"}` },
    el("h3", {}, "Tool call ", el("code", {}, call.name), " ", state),
    el("pre", {}, call.arguments_raw || (call.complete ? "{}" : "")),
  );
}

export function answer(audit) {
  if (audit.text == null) return el("p", { class: "soft" }, `The ${audit.dialect} dialect has no answer to assemble. See the events and bytes below.`);
  const parts = (audit.choices.length ? audit.choices : [audit]).flatMap((choice) => [
    choice !== audit && el("h3", {}, `Choice ${choice.index}: ${choice.outcome}`),
    passage("reasoning", "Reasoning", choice.reasoning),
    passage("text", "Text", choice.text),
    passage("error", "Refusal", choice.refusal),
    ...choice.tool_calls.map(toolCall),
  ]);
  return parts.some(Boolean) ? parts : el("p", { class: "soft" }, "No text, reasoning or tool call.");
}
