import { answer } from "./answer.js";
import { showBytes } from "./bytes.js";
import { badge, count, countUpTo, el, fill, get, latest, reason, seconds, section, watch } from "./dom.js";
import { EventList } from "./events.js";
import { Timeline } from "./timeline.js";

const CUTS = { end: "a clean end", close: "a close (FIN)", reset: "a reset (RST)", hang: "a hang", error: "an error event" };

function summary(recording) {
  const facts = {
    Request: `${recording.method ?? ""} ${recording.request.url}`.trim(),
    "Request id": recording.request_id,
    Started: recording.started_at && new Date(recording.started_at).toLocaleString(),
    Status: recording.status,
    Model: recording.model,
    Dialect: recording.dialect,
    Tag: recording.tag,
    Tokens: recording.output_tokens != null && `${recording.input_tokens ?? "?"} in, ${recording.output_tokens} out`,
    "First byte": seconds(recording.first_byte_ms),
    "First token": seconds(recording.first_token_ms),
    "Longest gap": seconds(recording.longest_gap_ms),
    Duration: recording.ending !== "open" && seconds(recording.duration_ms),
  };
  const attempts = recording.attempts.map((attempt) =>
    el("a", { href: `/recordings/${attempt.id}`, "aria-current": attempt.id === recording.id && "page" }, `#${attempt.id} ${attempt.outcome}`),
  );
  const cause = reason(recording.verdict);
  return [
    el("h1", {}, badge(recording.outcome, recording.broken), " ", cause[0].toUpperCase() + cause.slice(1)),
    el("dl", { class: "facts" }, Object.entries(facts).map(([name, value]) => value && el("div", {}, el("dt", {}, name), el("dd", {}, value)))),
    attempts.length > 0 && el("p", { class: "toolbar" }, "Attempts at this request:", attempts),
  ];
}

const headerTable = (title, headers) =>
  el("div", {}, el("h3", {}, title), el("table", {}, headers.map(([name, value]) => el("tr", {}, el("th", { scope: "row" }, name), el("td", {}, value)))));

function copyable(id, label) {
  const text = el("code", { id });
  const button = el("button", { id: `copy-${id}` }, label);
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1200);
  });
  return { text, node: el("div", { class: "copy" }, button, text) };
}

export async function recordingPage(main, name) {
  let recording;
  let place = null; // where the scrubber is, or null for the end
  const [top, answered, findings, bytes, headers] = [el("div", { class: "verdict" }), ...Array.from({ length: 4 }, () => el("div"))];
  const moment = el("p", { id: "moment", role: "status" });
  const [command, marker] = [copyable("command", "Copy command"), copyable("marker", "Copy marker")];
  const action = el("select", { onchange: () => showPlace() }, Object.entries(CUTS).map(([value, text]) => el("option", { value }, text)));
  const slider = el("input", { type: "range", min: 0, oninput: () => goToEvent(slider.valueAsNumber) });
  const stepper = el("label", { class: "step" }, "Event", slider);
  const release = el("button", { onclick: () => goTo(null) }, "Back to the end");
  const cut = el("div", { class: "cut" }, el("label", {}, "Replay up to here, and then ", action), command.node, marker.node);
  const timeline = new Timeline((at) => {
    const offset = recording.chunk_times ? (recording.chunk_ends[countUpTo(recording.chunk_times, at) - 1] ?? 0) : Math.round(at);
    goTo({ at, offset });
  });
  const goToEvent = (seq) => goTo({ at: timeline.events[seq - 1] ?? 0, offset: recording.event_ends[seq - 1] ?? 0 });
  let events;

  function goTo(next) {
    place = next && { ...next, seq: countUpTo(recording.event_ends, next.offset) };
    slider.value = place?.seq ?? recording.event_count;
    release.hidden = !place;
    timeline.point(place?.at);
    events.select(place?.seq ?? 0);
    showPlace();
  }

  const showPlace = latest(async () => {
    const here = place;
    const between = here?.seq && recording.event_ends[here.seq - 1] === here.offset;
    const fault = here && `${action.value}@${between ? `event:${here.seq}` : `byte:${here.offset}`}`;
    const found = here && (await get(`recordings/${recording.id}/cut`, { fault }).catch((error) => ({ error: error.message })));
    cut.hidden = !found;
    moment.textContent = here
      ? `At ${timeline.label(here.at)} the client had ${count(here.seq, "event")} and ${count(here.offset, "byte")}.`
      : "Drag along the timeline, or pick an event, to see what the client had then.";
    [command.text.textContent, marker.text.textContent] = [found?.command ?? found?.error ?? "", found?.marker ?? ""];
    fill(answered, answer(found?.audit ?? recording));
  });

  const finding = (each) => {
    const jump = () => (goToEvent(each.event), events.box.focus());
    return el(
      "li",
      {},
      el("span", { class: `severity ${each.severity}` }, each.severity),
      el("span", {}, each.message, each.count > 1 && ` (${each.count} times)`, " ", each.event && el("button", { class: "link", onclick: jump }, `event ${each.event}`)),
    );
  };

  await watch(async () => {
    recording = await get(`recordings/${recording?.id ?? name}`);
    document.title = `${recording.outcome} · ${recording.request_id} · ssetape`;
    if (!events) {
      events = new EventList(recording.id, goToEvent);
      const download = el("a", { class: "button", href: `/api/recordings/${recording.id}/fixture` }, "Download fixture");
      const title = el("div", { class: "toolbar" }, el("h2", {}, recording.chunk_times ? "Timeline" : "Timeline by byte, as the source has no timing"), timeline.controls, download);
      fill(
        main,
        top,
        el("section", { "aria-label": "Timeline" }, title, el("div", { class: "card" }, timeline.canvas, el("div", { class: "toolbar" }, moment, release, stepper), cut)),
        section("Answer", answered),
        section("Findings", findings),
        section("Events", events.box, events.detail),
        section("Raw bytes", bytes),
        section("Headers", headers),
      );
    }
    fill(top, summary(recording));
    fill(findings, recording.findings.length ? el("ul", { class: "findings" }, recording.findings.map(finding)) : el("p", { class: "soft" }, "None."));
    fill(headers, el("div", { class: "headers" }, headerTable("Request", recording.request.headers), headerTable("Response", recording.headers)));
    [slider.max, stepper.hidden] = [recording.event_count, !recording.event_count];
    events.box.parentNode.hidden = !recording.event_count;
    bytes.parentNode.hidden = !recording.size;
    timeline.show(recording);
    events.grow(recording.event_count);
    if (!place) goTo(null);
    await showBytes(bytes, recording);
    return recording.ending === "open";
  });
}
