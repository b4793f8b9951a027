// Shows the view that the address names, and keeps it current while the tab is visible.

import { model } from "./model_view.js";
import { el, present, setTimeZone } from "./parts.js";
import { subscriber } from "./subscriber_view.js";
import { complaints, retention, statusStrip } from "./views.js";

const REFRESH_MS = 2000;
const [main, strip] = [document.querySelector("main"), document.querySelector("#status")];
const drawn = new Map();
let timer;

function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  if (place.has("subscriber")) return [subscriber, `subscriber?id=${encodeURIComponent(place.get("subscriber"))}`];
  if (place.has("complaints")) return [complaints, "complaints"];
  return place.has("model") ? [model, "model"] : [retention, "at-risk", "alerts"];
}

async function get(path) {
  // From the origin, since fetch refuses an address that holds a password.
  const response = await fetch(new URL(`api/${path}`, location.origin + location.pathname)).catch(() => null);
  if (!response) throw new Error("The worker is not answering.");
  const body = await response.json().catch(() => ({ error: `The worker answered ${response.status}.` }));
  if (body.error) throw new Error(body.error);
  return body;
}

function draw(place, data, build) {
  const text = JSON.stringify(data);
  if (drawn.get(place) === text) return;
  drawn.set(place, text);
  const scrolled = [...place.querySelectorAll(".scroll")].map((box) => box.scrollTop);
  const focused = place.contains(document.activeElement) && document.activeElement.href;
  place.replaceChildren(...present(build()));
  place.querySelectorAll(".scroll").forEach((box, at) => (box.scrollTop = scrolled[at] ?? 0));
  [...place.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  const [hash, [view, ...paths]] = [location.hash, route()];
  const [status, ...answers] = await Promise.allSettled(["status", ...paths].map(get));
  if (hash !== location.hash) return;
  const notice = (place, error) => draw(place, error.message, () => [el("p", "notice wide", error.message)]);
  const failed = answers.find((answer) => answer.reason);
  if (status.reason) {
    notice(strip, status.reason); // what was last shown stays below it
  } else {
    setTimeZone(status.value.timezone);
    draw(strip, status.value, () => statusStrip(status.value));
    const values = answers.map((answer) => answer.value);
    const selecting = !getSelection().isCollapsed && main.contains(getSelection().anchorNode);
    if (failed) notice(main, failed.reason);
    else if (!selecting) draw(main, values, () => view(status.value, ...values));
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

function navigate() {
  for (const link of document.querySelectorAll("nav a")) {
    if (link.hash === location.hash) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  drawn.delete(main);
  main.replaceChildren();
  refresh();
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = `subscriber=${encodeURIComponent(event.target.subscriber.value.trim())}`;
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
