// The pieces that views are made of. Strings only ever become text nodes, never markup.

export function el(name, attributes, ...children) {
  const svg = ["svg", "rect", "line", "text", "title"].includes(name);
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  const { style, ...rest } = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [key, value] of Object.entries(rest)) node.setAttribute(key, value);
  Object.assign(node.style, style);
  node.append(...present(children));
  return node;
}

export const present = (items) => items.flat(3).filter((item) => item || item === 0);

let timeZone = "UTC";
export const setTimeZone = (zone) => (timeZone = zone);
const DAY = { day: "numeric", month: "short" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };
export const when = (time) => new Date(time).toLocaleString("en-GB", { timeZone, ...DAY, ...CLOCK });
export const year = (time) => new Date(time).toLocaleString("en-GB", { timeZone, year: "numeric" });
export const day = (date) => new Date(date).toLocaleString("en-GB", { timeZone: "UTC", ...DAY });
export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const percent = (share, digits = 0) => `${number(100 * share, digits)}%`;

export const quiet = (...text) => el("p", "quiet", ...text);
export const empty = (text) => el("p", "empty", text);
export const tag = (text, tone = "") => el("span", `tag ${tone}`, text);
export const tile = (label, value, note) => el("div", "tile", quiet(label), el("b", "", value), note && quiet(note));
export const card = (title, note, size, ...body) =>
  el("section", { class: `card ${size}`, "aria-label": title }, el("div", "", el("h2", "", title), note && quiet(note)), body);
export const link = (id) => el("a", { class: "id", href: `#subscriber=${encodeURIComponent(id)}` }, id);

export function meter(label, share, tone) {
  const fill = el("i", { style: { width: `${Math.min(100 * share, 100)}%` } });
  return el("span", `meter ${tone}`, el("b", "", label), el("span", "", fill));
}

export const risk = (probability) => meter(percent(probability), probability, probability >= 0.3 ? "bad" : "warn");

// A column is [heading, cell of a row, class].
export function table(columns, rows, ifEmpty) {
  if (!rows.length) return empty(ifEmpty);
  columns = columns.filter(Boolean);
  const head = el("tr", "", columns.map(([heading, , kind = ""]) => el("th", kind, heading)));
  const body = rows.map((row) => el("tr", "", columns.map(([, cell, kind = ""]) => el("td", kind, cell(row)))));
  return el("div", "scroll", el("table", "", el("thead", "", head), el("tbody", "", body)));
}

const STATES = {
  open: ["to call", "info"],
  contacted: ["contacted", "good"],
  left: ["left", "bad"],
  opted_out: ["opted out", "warn"],
  control: ["withheld", "warn"],
  expired: ["expired", ""],
};
export const state = (name) => tag(...STATES[name]);

export const causeTag = (ticket) =>
  ticket.cause && [tag(ticket.cause, "info"), ticket.needs_review && quiet("to review")];

// Stacked bars, one a day. A series is [name, values, colour].
export function bars(days, series, width = 420, height = 150) {
  const [left, top, bottom] = [42, 8, height - 20];
  const most = Math.max(...days.map((_, at) => series.reduce((sum, [, values]) => sum + Math.max(values[at], 0), 0)), 2);
  const power = 10 ** Math.floor(Math.log10(most));
  const ceiling = [1, 2, 4, 6, 8, 10].map((step) => step * power).find((level) => level >= most);
  const [step, y] = [(width - left) / days.length, (value) => bottom - (value / ceiling) * (bottom - top)];
  const grid = [0, ceiling / 2, ceiling].map((level) => [
    el("line", { x1: left, x2: width, y1: y(level), y2: y(level) }),
    el("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, number(level)),
  ]);
  const columns = days.map((date, at) => {
    let below = 0;
    const x = left + at * step;
    const blocks = series.map(([name, values, colour]) => {
      if (values[at] <= 0) return null;
      below += values[at];
      const place = { x: x + 0.12 * step, width: 0.76 * step, y: y(below), height: bottom - y(values[at]) };
      return el("rect", { ...place, style: { fill: colour } }, el("title", {}, `${day(date)}, ${name}: ${values[at]}`));
    });
    const labelled = (days.length - at) % 7 === 3;
    return [blocks, labelled && el("text", { x: x + step / 2, y: height - 4, "text-anchor": "middle" }, day(date))];
  });
  const names = series.map(([name]) => name).join(", ");
  const keys = series.map(([name, , colour]) => el("span", "text", el("i", { class: "key", style: { background: colour } }), name));
  return [
    el("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${names} by day` }, grid, columns),
    el("div", "row quiet", keys),
  ];
}
