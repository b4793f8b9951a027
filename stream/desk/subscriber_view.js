// One subscriber: the score and its reasons, what has been done, and 30 days of use.

import { bars, card, causeTag, el, empty, number, percent, quiet, state, table, tag, when } from "./parts.js";

function charts(usage) {
  if (!usage) return card("Use", "", "wide", empty("Charts and reasons need the worker that holds this subscriber, and it does not answer."));
  const completed = usage.calls.map((calls, at) => Math.max(calls - usage.dropped_calls[at], 0));
  const chart = (title, ...series) => card(title, "", "third", bars(usage.days, series));
  return [
    chart("Calls and messages", ["completed", completed, "var(--c0)"], ["dropped", usage.dropped_calls, "var(--bad)"], ["messages", usage.sms, "var(--c7)"]),
    chart("Data", ["MB", usage.data_mb, "var(--c2)"]),
    chart("Money", ["charged", usage.fees, "var(--c1)"], ["recharged", usage.recharged, "var(--c3)"]),
  ];
}

function latestAlert(alert) {
  if (!alert) return empty("No recent alert.");
  const contact = ({ time, offer, outcome }) => quiet(`Contact on ${[when(time), offer, outcome].filter(Boolean).join(", ")}`);
  return [
    el("div", "row", state(alert.state), `${when(alert.time)}, at ${percent(alert.churn_probability)}`),
    el("p", "text", el("b", "", `${alert.team}: `), alert.action),
    quiet(alert.reasons.map((reason) => reason.text).join("; ")),
    alert.contacts.map(contact),
  ];
}

export function subscriber(status, found) {
  const { subscriber_id, as_of, left, do_not_contact, profile, churn_probability, ...features } = found.features;
  const flags = [
    left && tag("has left", "bad"),
    do_not_contact && tag("do not contact", "bad"),
    found.control && tag("control group: make no offer", "warn"),
    Object.entries(profile).map(([name, value]) => tag(`${name}: ${value}`, "text")),
  ];
  const digits = churn_probability < 0.1 ? 1 : 0;
  const reasons = table(
    [["Why", (reason) => reason.text], ["Risk without it", (reason) => percent(churn_probability - reason.effect, digits), "number"]],
    found.reasons ?? [],
    "",
  );
  const score = el(
    "div",
    "row",
    el("span", "big", percent(churn_probability, digits)),
    quiet(`as of ${when(as_of)}`, found.shadow_probability !== null && `; the shadow model says ${percent(found.shadow_probability, 1)}`),
  );
  const tickets = table(
    [["When", (ticket) => when(ticket.time), "nowrap"], ["Complaint", (ticket) => el("p", "text", ticket.text)], ["Cause", causeTag]],
    found.complaints,
    "None in 30 days.",
  );
  const shown = (value) => (value === null ? "unknown" : number(value, Number.isInteger(value) ? 0 : 2));
  const values = table([["Feature", ([name]) => name], ["Value", ([, value]) => shown(value), "number"]], Object.entries(features));
  return [
    el("div", "wide row", el("h1", "", subscriber_id), flags),
    card("Risk of leaving", "", "", left ? empty("This subscriber has left.") : [score, found.reasons && reasons]),
    card("Latest alert", "", "", latestAlert(found.alert)),
    charts(found.usage),
    card("Complaints", "", "", tickets),
    card("Features", "", "", values),
  ];
}
