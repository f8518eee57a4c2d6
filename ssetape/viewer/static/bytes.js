import { countUpTo, el, fill, get, seconds } from "./dom.js";

const CHARACTER = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[^\x20-\x7e]/g;
const [PAGE_BYTES, PAGE_CHUNKS] = [32768, 300];
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

// Bytes as text. Those of a character that the chunk's end cuts stay visible as bytes.
function spell(bytes) {
  return bytes.replace(CHARACTER, (found) => {
    if (found.length > 1) return decoder.decode(Uint8Array.from(found, (byte) => byte.charCodeAt(0))).replace("\ufeff", "\\ufeff");
    return { "\n": "↵\n", "\r": "\\r" }[found] ?? `\\x${found.charCodeAt(0).toString(16).padStart(2, "0")}`;
  });
}

// Shows one page of the body in `box`, with each chunk marked off.
export async function showBytes(box, recording, start = 0) {
  const ends = recording.chunk_ends;
  const page = Math.min(PAGE_BYTES, Math.ceil(recording.size / (ends.length || 1)) * PAGE_CHUNKS);
  const bytes = atob(await get(`recordings/${recording.id}/bytes`, { start, size: page }));
  const chunks = [];
  for (let index = countUpTo(ends, start); index < ends.length && (ends[index - 1] ?? 0) < start + bytes.length; index++) {
    const from = ends[index - 1] ?? 0;
    const time = recording.chunk_times ? ` · ${seconds(recording.chunk_times[index])}` : "";
    const text = spell(bytes.slice(Math.max(0, from - start), ends[index] - start));
    chunks.push(el("div", { class: "chunk" }, el("small", {}, `#${index + 1}${time} · ${ends[index] - from} B`), el("pre", {}, text)));
  }
  const turn = (text, to) => el("button", { disabled: to < 0 || to >= recording.size, onclick: () => showBytes(box, recording, to) }, text);
  const place = `Bytes ${start.toLocaleString("en")} to ${(start + bytes.length).toLocaleString("en")} of ${recording.size.toLocaleString("en")}`;
  const last = Math.floor((recording.size - 1) / page) * page;
  const pager = [turn("Earlier", start - page), turn("Later", start + page), turn("Last", start === last ? -1 : last), place];
  fill(box, recording.size > page && el("p", { class: "toolbar" }, pager), el("div", { class: "chunks", tabindex: 0 }, chunks));
}
