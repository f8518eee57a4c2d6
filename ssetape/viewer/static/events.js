import { el, fill, get, seconds } from "./dom.js";

const [ROW, PAGE, TALLEST] = [26, 100, 16];

// Only the rows in sight exist, and their data is fetched a page at a time.
export class EventList {
  // `chosen` gets an event's number.
  constructor(id, chosen) {
    Object.assign(this, { id, chosen, pages: new Map(), total: 0, selected: 0 });
    this.rows = el("div", { class: "rows" });
    this.spacer = el("div", {}, this.rows);
    this.box = el("div", { class: "events", tabindex: 0, role: "listbox", "aria-label": "Events" }, this.spacer);
    this.detail = el("pre", { class: "detail", hidden: true, tabindex: 0 });
    this.box.addEventListener("scroll", () => this.draw());
    this.box.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1, PageDown: TALLEST, PageUp: -TALLEST, Home: -Infinity, End: Infinity }[event.key];
      if (!step) return;
      event.preventDefault();
      chosen(Math.max(1, Math.min(this.total, this.selected + step)));
    });
  }

  grow(total) {
    this.pages.delete(Math.floor(this.total / PAGE));
    this.total = total;
    this.spacer.style.height = `${total * ROW}px`;
    this.box.style.height = `${Math.min(total, TALLEST) * ROW + 2}px`;
    this.draw();
  }

  select(seq) {
    this.selected = seq;
    const top = (seq - 1) * ROW;
    if (seq) this.box.scrollTop = Math.min(top, Math.max(this.box.scrollTop, top + ROW - this.box.clientHeight));
    this.draw();
  }

  event(seq) {
    const page = Math.floor((seq - 1) / PAGE);
    if (!this.pages.has(page)) {
      this.pages.set(page, []);
      get(`recordings/${this.id}/events`, { after: page * PAGE }).then(
        (events) => (this.pages.set(page, events), this.draw()),
        () => this.pages.delete(page),
      );
    }
    return this.pages.get(page)[(seq - 1) % PAGE];
  }

  draw() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / ROW) - 4);
    const numbers = Array.from({ length: Math.min(TALLEST + 9, this.total - first) }, (_, index) => first + index + 1);
    this.rows.style.transform = `translateY(${first * ROW}px)`;
    fill(this.rows, numbers.map((seq) => this.row(seq, this.event(seq))));
    this.box.setAttribute("aria-activedescendant", this.selected ? `event-${this.selected}` : "");
    const data = this.selected ? this.event(this.selected)?.data : undefined;
    this.detail.hidden = data === undefined;
    if (data !== undefined && this.detail.textContent !== data) this.detail.textContent = data;
  }

  row(seq, event) {
    return el(
      "div",
      { id: `event-${seq}`, role: "option", "aria-selected": String(seq === this.selected), onclick: () => this.chosen(seq) },
      el("span", { class: "number" }, seq),
      event && [
        el("span", { class: "number" }, event.t_ms == null ? "" : seconds(event.t_ms)),
        el("span", { class: `kind ${event.kind}` }, event.kind === "control" ? "other" : event.kind),
        el("span", { class: "type" }, event.type),
        el("span", { class: "data" }, event.data.slice(0, 300)),
      ],
    );
  }
}
