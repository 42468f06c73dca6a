// Each second's p50, p99 and maximum, from load to unload and in each stage.

import { colour, instantiate, linearScale, offer, Surface, ticks } from "./plot.js";
import { brief, duration } from "./units.js";

const STAGES = { total: "Load to unload", queue: "Queue", h2d: "H2D", compute: "Compute", d2h: "D2H" };
const FIGURES = ["max", "p99", "p50"];
const SPANS_S = [30, 60, 120];
/** Seconds further apart than this are not joined by a line. */
const LONGEST_JOIN_S = 5;

const panel = document.querySelector("#latency");
const select = panel.querySelector("select");
const figures = Object.entries(STAGES).map(([stage, name]) => {
  const figure = panel.querySelector(".stages").appendChild(instantiate("stage"));
  figure.dataset.stage = stage;
  figure.querySelector(".name").textContent = name;
  return figure;
});

/** The figures of a stage's newest second, unless that is long past. */
export function recentLatency(series, now) {
  if (!series || now - series.time_s.at(-1) > LONGEST_JOIN_S) return undefined;
  return Object.fromEntries(FIGURES.map((figure) => [figure, series[`${figure}_us`].at(-1)]));
}

function pointsOf(series, figure, x, y) {
  return series.time_s.flatMap((time, index) => {
    const point = [x(time), y(series[`${figure}_us`][index])];
    return time - series.time_s[index - 1] > LONGEST_JOIN_S ? [[0, NaN], point] : [point];
  });
}

function draw(canvas, series, now, span, withTimes) {
  const surface = new Surface(canvas);
  const box = { left: 48, top: 6, right: surface.width - 1, bottom: surface.height - (withTimes ? 20 : 6) };
  surface.fill(box, colour("plot"));
  if (!series) return surface.notice(box, "No result in the last two minutes");

  const x = linearScale(now - span, now, box.left, box.right);
  for (const age of ticks(0, span - 1, span / 6)) {
    surface.verticalRule(box, x(now - age));
    if (withTimes) surface.text(age ? `−${age} s` : "now", x(now - age), box.bottom + 12, age ? "center" : "right");
  }

  // Logarithmic, since the maximum may be a hundred times the median.
  const decadeOf = (microseconds) => Math.log10(Math.max(microseconds, 0.1));
  const low = Math.floor(decadeOf(Math.min(...series.p50_us)));
  const high = Math.max(Math.ceil(decadeOf(Math.max(...series.max_us))), low + 1);
  const y = linearScale(low, high, box.bottom, box.top);
  const labelEvery = Math.ceil(14 / (y(low) - y(low + 1)));
  for (const decade of ticks(low, high, 1)) {
    surface.horizontalRule(box, y(decade));
    if ((high - decade) % labelEvery === 0) surface.text(brief(10 ** (decade - 6), "s"), box.left - 6, y(decade), "right");
  }
  surface.within(box, () => {
    const points = (figure) => pointsOf(series, figure, x, (value) => y(decadeOf(value)));
    for (const figure of ["p99", "p50"]) surface.line(points(figure), colour(figure), 1.5);
    // Below 100 results a second p99 is the maximum, and one line would hide the other.
    surface.dots(points("max"), colour("max"), Math.min(2.2, (x(1) - x(0)) / 2));
  });
}

/** Takes the answer of /v1/history. */
export function showLatency(history) {
  const { time_s: now, pipelines } = history;
  select.onchange = () => showLatency(history);
  const active = Object.keys(pipelines).filter((name) => pipelines[name].latency.total);
  const latency = pipelines[offer(select, active)]?.latency ?? {};
  const age = now - (latency.total?.time_s[0] ?? now);
  const span = SPANS_S.find((seconds) => seconds >= age) ?? SPANS_S.at(-1);
  for (const figure of figures) {
    const { stage } = figure.dataset;
    figure.hidden = stage !== "total" && !latency[stage];
    if (figure.hidden) continue;
    const recent = recentLatency(latency[stage], now);
    for (const name of FIGURES) figure.querySelector(`.${name}`).textContent = recent ? duration(recent[name]) : "";
    draw(figure.querySelector("canvas"), latency[stage], now, span, stage === "total");
  }
}
