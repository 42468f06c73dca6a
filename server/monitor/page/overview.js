// The verdict, the tiles and the table of streams.

import { RECENT_S } from "./health.js";
import { recentLatency } from "./latency.js";
import { instantiate } from "./plot.js";
import { bytes, count, duration, percent, perSecond, plural, quantity } from "./units.js";

const UNKNOWN = "–";
const rows = new Map();

const known = (value, format) => (value === undefined ? UNKNOWN : format(value));
const samplesPerSecond = (rate) => known(rate, (value) => quantity(value, "S/s"));

export function showVerdict({ level, headline, reasons }) {
  const verdict = document.querySelector("#verdict");
  verdict.dataset.level = level;
  // A screen reader announces every change.
  if (verdict.textContent !== headline) verdict.textContent = headline;
  document.querySelector("#reasons").textContent = reasons;
  document.title = `${headline} · fftd`;
}

function showTile(id, value, note, level = "") {
  const tile = document.getElementById(id);
  tile.dataset.level = level;
  tile.children[1].textContent = value;
  tile.children[2].textContent = note;
}

function showLatencyTile(history) {
  const [worst] = Object.values(history.pipelines)
    .map(({ latency }) => recentLatency(latency.total, history.time_s))
    .filter(Boolean)
    .sort((one, other) => other.p99 - one.p99);
  if (worst) showTile("p99", duration(worst.p99), `p50 ${duration(worst.p50)}`);
  else showTile("p99", UNKNOWN, "no recent result");
}

export function showTiles({ totals, lifetime, streams }, history) {
  showTile("input", samplesPerSecond(totals.rate("samples")), plural(streams.length, "stream"));
  const rowRate = known(totals.rate("rows"), (rate) => `${perSecond(rate)} rows/s`);
  showTile("output", rowRate, `${count(lifetime.rows)} in all`);
  showLatencyTile(history);
  const levels = { gaps: totals.growth("shed") ? "bad" : "warning", late: "bad", clipped: "warning" };
  for (const [key, level] of Object.entries(levels)) {
    const recent = totals.growth(key);
    showTile(key, count(recent), `in ${RECENT_S} s · ${count(lifetime[key])} in all`, recent ? level : "");
  }
  const stalled = streams.filter((stream) => stream.stalled).length;
  showTile("stalled", count(stalled), `of ${count(streams.length)}`, stalled ? "warning" : "");
}

export function showEngine({ backends, memory, connections }) {
  const names = Object.entries(backends).map(([name, description]) => `${name.toUpperCase()}: ${description}`);
  document.querySelector("#engine").textContent = [...names, plural(connections, "connection")].join(" · ");
  const share = (kind) => memory[kind].used_bytes / memory[kind].limit_bytes;
  const fullest = share("gpu") > share("host") ? "gpu" : "host";
  const note = `of ${bytes(memory[fullest].limit_bytes)} on the ${fullest === "gpu" ? "GPU" : "host"}`;
  showTile("memory", bytes(memory[fullest].used_bytes), note, share(fullest) > 0.9 ? "warning" : "");
}

function cellsOf(stream) {
  const { sample_rate } = stream.settings;
  return [
    stream.state[1],
    `${stream.transport.replace("_", " ").replace("zeromq", "ZeroMQ")} → ${stream.backend.toUpperCase()}`,
    samplesPerSecond(stream.sampleRate),
    // A rate of 1 is the default, which says nothing about real time.
    sample_rate === 1 ? UNKNOWN : known(stream.sampleRate, (rate) => percent(rate / sample_rate)),
    known(stream.rowRate, (rate) => `${perSecond(rate)}/s`),
    percent(stream.backlog),
    ...[stream.samples_dropped, stream.missed_deadlines, stream.samples_clipped, stream.events].map(count),
  ];
}

/** Rows are kept from poll to poll, so that a click or a selection in one survives. */
export function showStreams(streams, cards) {
  for (const [id, row] of rows) {
    if (streams.some((stream) => stream.id === id)) continue;
    row.remove();
    rows.delete(id);
  }
  for (const stream of streams) {
    if (!rows.has(stream.id)) rows.set(stream.id, document.querySelector("tbody").appendChild(instantiate("row")));
    const row = rows.get(stream.id);
    const box = row.querySelector("input");
    box.checked = cards.shows(stream.id);
    box.onchange = () => cards.choose(stream, box.checked);
    row.dataset.level = stream.state[0];
    row.querySelector("span").textContent = stream.title;
    cellsOf(stream).forEach((text, index) => (row.cells[index + 1].textContent = text));
  }
  document.querySelector("#streams").hidden = streams.length === 0;
}
