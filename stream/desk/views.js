// The retention and complaints views, and the status strip above every view.

import { bars, card, causeTag, el, empty, link, meter, number, percent, quiet, risk, state, table, tile, when, year } from "./parts.js";

export function statusStrip(status) {
  const notices = [
    status.partitions_running < status.partitions &&
      `${status.partitions - status.partitions_running} of ${status.partitions} partitions have no worker, so their figures are old.`,
    status.feed_time && !status.windows_filled && "The feed has not filled the feature windows yet. Alerts begin when it has.",
    !status.models_agree && "Workers are serving different churn models.",
    ...Object.entries(status.refused).map(([version, why]) => `The model ${version} was refused. ${why}`),
  ];
  const tiles = [
    tile("Events a second", number(status.events_per_s)),
    tile("Lag, in records", number(status.lag)),
    tile("Active subscribers", number(status.subscribers)),
    status.feed_time
      ? tile(`Feed time (${status.timezone}, ${year(status.feed_time)})`, when(status.feed_time))
      : tile("Feed time", "no events yet"),
    tile("Workers, partitions", `${status.workers}, ${status.partitions_running} of ${status.partitions}`),
    tile("Churn model", status.models.churn ?? "none yet"),
  ];
  return [el("div", "tiles", tiles), notices.filter(Boolean).map((text) => el("p", "notice text", text))];
}

const texts = (reasons) => reasons.map((reason) => reason.text);

export function retention(status, atRisk, alerts) {
  const shadowed = atRisk.some((entry) => entry.shadow_probability !== null);
  const left = status.control_share ? "those who left, opted out, were contacted or are in the control group" : "those who left, opted out or were contacted";
  const risks = table(
    [
      ["Subscriber", (entry) => link(entry.subscriber_id)],
      ["Risk", (entry) => risk(entry.churn_probability)],
      shadowed && ["Shadow", (entry) => entry.shadow_probability !== null && percent(entry.shadow_probability), "number"],
      ["Why", (entry) => [entry.reasons[0].text, quiet(texts(entry.reasons.slice(1)).join("; "))]],
      ["Revenue", (entry) => number(entry.monthly_revenue, 2), "number"],
    ],
    atRisk,
    "Nobody has been scored yet.",
  );
  const latest = table(
    [
      ["Subscriber", (alert) => [link(alert.subscriber_id), quiet(when(alert.time))], "nowrap"],
      ["Risk", (alert) => el("b", "", percent(alert.churn_probability)), "number"],
      ["Why, and what to do", (alert) => [alert.reasons[0].text, quiet(`${alert.team}: ${alert.action}`)]],
      ["State", (alert) => state(alert.state)],
    ],
    alerts,
    "No alerts yet.",
  );
  return [card("Live alerts", "The newest first.", "", latest), card("Most at risk now", `Without ${left}.`, "", risks)];
}

export function complaints(status, found) {
  const series = Object.entries(found.causes).map(([cause, counts], at) => [cause, counts, `var(--c${at % 8})`]);
  const cells = (title, rows, by, other) => {
    const heading = { drops: "Dropped calls", complaints: "Complaints" };
    const columns = [
      ["Cell", (cell) => cell.cell_id, "text"],
      [heading[by], (cell) => meter(number(cell[by]), cell[by] / rows[0][by], by === "drops" ? "bad" : "info")],
      [heading[other], (cell) => number(cell[other]), "number"],
    ];
    return card(title, "Over the last 7 days.", "", table(columns, rows, "None that name a cell."));
  };
  const latest = table(
    [
      ["Subscriber", (ticket) => [link(ticket.subscriber_id), quiet(when(ticket.time))], "nowrap"],
      ["Complaint", (ticket) => el("p", "text", ticket.text)],
      ["Cause", causeTag],
    ],
    found.latest,
    "No complaints yet.",
  );
  return [
    card("Complaints by cause", "Each of the last 30 days.", "wide", series.length ? bars(found.days, series, 1300, 200) : empty("No complaints yet.")),
    card("Latest complaints", "", "", latest),
    el(
      "div",
      "stack",
      cells("Cells with the most dropped calls", found.cells_by_drops, "drops", "complaints"),
      cells("Cells with the most complaints", found.cells_by_complaints, "complaints", "drops"),
    ),
  ];
}
