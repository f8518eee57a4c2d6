import { countUpTo, el, seconds } from "./dom.js";

// Each kind has a lane of its own, so that colour only repeats what position says.
const LANES = ["chunks", "reasoning", "text", "tool", "ping", "error", "control"];
const [LEFT, RIGHT, TOP, LANE, AXIS] = [76, 14, 24, 20, 24];

// A zoomable canvas over time, or over bytes where the source has no timing.
export class Timeline {
  // `scrubbed` gets a position on the axis.
  constructor(scrubbed) {
    this.canvas = el("canvas", { role: "img", "aria-label": "Arrivals over time, in a lane for each kind of event" });
    const button = (text, label, act) => el("button", { "aria-label": label, onclick: act }, text);
    this.controls = [
      button("−", "Zoom out", () => this.zoom(2)),
      button("+", "Zoom in", () => this.zoom(0.5)),
      button("Fit", "Show all", () => this.zoom(Infinity)),
    ];
    const scrub = (event) => scrubbed(this.valueAt(event.offsetX));
    this.canvas.addEventListener("pointerdown", (event) => (this.canvas.setPointerCapture(event.pointerId), scrub(event)));
    this.canvas.addEventListener("pointermove", (event) => event.buttons && scrub(event));
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  show(recording) {
    const { chunk_times: times, chunk_ends: ends } = recording;
    const fitted = !this.view || this.view[1] - this.view[0] >= this.total;
    this.recording = recording;
    this.chunks = times ?? ends;
    this.events = times ? recording.event_ends.map((end) => times[countUpTo(ends, end - 1)]) : recording.event_ends;
    this.total = Math.max(times ? (recording.duration_ms ?? 0) : 0, this.chunks.at(-1) ?? 0, 1);
    this.lanes = new Map(LANES.map((name) => [name, name === "chunks" && times ? times : []]));
    this.events.forEach((at, index) => this.lanes.get(recording.kinds[recording.event_kinds[index]]).push(at));
    for (const [name, marks] of this.lanes) if (!marks.length) this.lanes.delete(name);
    this.canvas.style.height = `${TOP + Math.max(1, this.lanes.size) * LANE + AXIS}px`;
    if (fitted) this.view = [0, this.total];
    this.draw();
  }

  label(value) {
    return this.recording.chunk_times ? seconds(value) : `${Math.round(value).toLocaleString("en")} B`;
  }

  point(at) {
    this.cursor = at;
    const span = this.view[1] - this.view[0];
    if (at != null && (at < this.view[0] || at > this.view[1])) this.look(at - span / 2, span);
    this.draw();
  }

  zoom(factor, around = this.cursor ?? (this.view[0] + this.view[1]) / 2) {
    const span = this.view[1] - this.view[0];
    const next = Math.min(this.total, Math.max(span * factor, 1));
    this.look(around - ((around - this.view[0]) * next) / span, next);
  }

  look(start, span) {
    const from = Math.max(0, Math.min(start, this.total - span));
    this.view = [from, from + span];
    this.canvas.dataset.view = this.view.map(Math.round).join(" ");
    this.draw();
  }

  wheel(event) {
    const span = this.view[1] - this.view[0];
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 200), this.valueAt(event.offsetX));
    else if (sideways) this.look(this.view[0] + (span * sideways) / 800, span);
    else return;
    event.preventDefault();
  }

  valueAt(x) {
    const share = (x - LEFT) / (this.canvas.clientWidth - LEFT - RIGHT);
    return Math.max(0, Math.min(this.total, this.view[0] + share * (this.view[1] - this.view[0])));
  }

  draw() {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!this.recording || !width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const style = getComputedStyle(canvas);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    const [from, to] = this.view;
    const x = (value) => LEFT + ((value - from) / (to - from)) * (width - LEFT - RIGHT);
    const ink = (name) => (pen.fillStyle = style.getPropertyValue(`--${name}`));
    const write = (text, at, y, align) => ((pen.textAlign = align), pen.fillText(text, at, y));
    const bottom = height - AXIS;

    const ending = this.recording.ending === "open" ? "still open" : `ending: ${this.recording.ending}`;
    const endingStart = x(this.total) - pen.measureText(ending).width - 12;
    for (const [start, end] of this.gaps()) {
      const [left, right] = [Math.max(LEFT, x(start)), Math.min(width - RIGHT, x(end))];
      const text = `${start ? "gap" : "wait"} ${this.label(end - start)}`;
      ink("gap");
      pen.fillRect(left, TOP, right - left, bottom - TOP);
      ink("soft");
      const room = Math.min(right, endingStart) - left;
      if (room > pen.measureText(text).width) write(text, left + room / 2, TOP / 2, "center");
    }
    const rough = (to - from) / Math.max(2, width / 130);
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
    for (let tick = Math.ceil(from / step) * step; tick <= to; tick += step) {
      ink("line");
      pen.fillRect(x(tick), TOP, 1, bottom - TOP + 4);
      ink("soft");
      const fine = this.recording.chunk_times && step < 100 ? `${+tick.toFixed(1)} ms` : this.label(tick);
      write(fine, x(tick), bottom + 14, x(tick) > width - 40 ? "right" : "center");
    }
    [...this.lanes].forEach(([name, marks], lane) => {
      const y = TOP + lane * LANE;
      ink("soft");
      write(name === "control" ? "other" : name, LEFT - 10, y + LANE / 2, "right");
      ink(name);
      // One mark for each pixel is enough, however many events there are.
      for (let index = countUpTo(marks, from - 1e-9); marks[index] <= to; ) {
        pen.fillRect(Math.round(x(marks[index])) - 1, y + 3, 3, LANE - 6);
        index = Math.max(index + 1, countUpTo(marks, marks[index] + (to - from) / width));
      }
    });
    if (to >= this.total) {
      ink(this.recording.broken ? "error" : "soft");
      pen.fillRect(x(this.total) + 3, 4, 2, bottom - 4);
      write(ending, x(this.total) - 3, TOP / 2, "right");
    }
    if (this.cursor != null) {
      ink("ink");
      pen.fillRect(x(this.cursor) - 0.5, TOP - 4, 1.5, bottom - TOP + 8);
      pen.fillRect(x(this.cursor) - 4, TOP - 5, 8.5, 4);
    }
  }

  // The silences that are wide enough to matter at this zoom.
  *gaps() {
    if (!this.recording.chunk_times) return;
    const [from, to] = this.view;
    for (let index = countUpTo(this.chunks, from); index <= this.chunks.length; index++) {
      const [start, end] = [this.chunks[index - 1] ?? 0, this.chunks[index] ?? this.total];
      if (start > to) return;
      if (end - start > (to - from) / 10) yield [start, end];
    }
  }
}
