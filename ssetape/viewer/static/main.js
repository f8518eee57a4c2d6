import { el } from "./dom.js";
import { listPage } from "./list.js";
import { recordingPage } from "./recording.js";
import { statsPage } from "./stats.js";

const main = document.querySelector("main");
const [, page, name] = location.pathname.split("/");
document.querySelector(`nav a[href="${location.pathname.replace(/[^/\w]/g, "")}"]`)?.setAttribute("aria-current", "page");
const open = { recordings: recordingPage, stats: statsPage }[page] ?? listPage;
open(main, name).catch((error) => main.replaceChildren(el("p", { class: "notice", role: "alert" }, error.message)));
