// Whether the model still fits the feed, and whether the alerts help.

import { card, day, el, empty, meter, number, percent, quiet, table, tag } from "./parts.js";

const TONES = { steady: "good", moderate: "warn", large: "bad" };
const range = ({ low, high }) => `${percent(low, 1)} to ${percent(high, 1)}`;
const points = (share) => `${share > 0 ? "+" : share < 0 ? "−" : ""}${number(Math.abs(100 * share), 1)}`;
const CHURN = [
  ["People", (group) => number(group.people), "number"],
  ["Predicted", (group) => percent(group.predicted, 1), "number"],
  ["Churned", (group) => el("b", "", percent(group.churn.value, 1)), "number"],
  ["95% interval", (group) => range(group.churn), "number"],
];

function effect(status, found, pending) {
  if (!status.control_share) return empty("Set control_share under [desk] to withhold some alerts and measure this.");
  if (!found) return empty(pending);
  const { value, low, high } = found.difference;
  const verdict = high < 0 ? "Fewer leave" : low > 0 ? "More leave" : "No clear difference";
  const groups = [{ name: "Alerted", ...found.alerted }, { name: "Control", ...found.control }];
  const contacted = ["Contacted", (group) => percent(group.contacted / group.people), "number"];
  return [
    el("div", "row", el("h1", "", verdict), quiet(`${points(value)} points; 95% interval ${points(low)} to ${points(high)}`)),
    table([["Group", (group) => group.name], contacted, ...CHURN], groups),
  ];
}

function shadow(found) {
  const rows = [
    found.mean_scores && ["Mean score", ...found.mean_scores.map((score) => percent(score, 1))],
    found.over_threshold && [`Over the threshold (${number(found.over_both)} under both)`, ...found.over_threshold.map((count) => number(count))],
    found.brier && [`Brier score on ${number(found.settled)} outcomes; lower is better`, ...found.brier.map((score) => number(score, 4))],
  ];
  const columns = [["", (row) => row[0]], ["Served", (row) => row[1], "number"], ["Shadow", (row) => row[2], "number"]];
  const body = table(columns, rows.filter(Boolean), "Figures come when the feed's day ends. The at-risk list shows both scores now.");
  return card("Shadow model", `${found.version}, on ${number(found.rows)} sampled subscriber-days.`, "", body);
}

export function model(status, figures) {
  const pending = figures.next_outcomes
    ? `${number(figures.waiting)} subscribers are being followed. The next outcomes settle on ${day(figures.next_outcomes)}.`
    : "No outcomes yet.";
  const drift = table(
    [
      ["Feature", (row) => row.feature],
      ["Stability index", (row) => meter(number(row.index, 3), row.index / 0.5, TONES[row.level])],
      ["Shift", (row) => tag(row.level === "steady" ? "none" : row.level, TONES[row.level])],
    ],
    figures.drift,
    "This needs a week under the served model, and 200 active subscribers.",
  );
  const precision = figures.precision ? table(CHURN, [figures.precision]) : empty(pending);
  return [
    el(
      "div",
      "stack",
      card("Do alerts help?", "Churn of the alerted, less that of the control group.", "", effect(status, figures.effect, pending)),
      card("Live precision", "The served model's alerts. Offers that work lower it.", "", precision),
      card("Calibration", "A random sample whom nobody contacted, by band of score.", "", table(CHURN, figures.calibration, "No outcomes yet.")),
      figures.shadow && shadow(figures.shadow),
    ),
    card("Drift", "The last week against the training data. Over 0.1 is moderate, and over 0.25 large.", "", drift),
  ];
}
