// Recent batches stage by stage, with the idle or untimed stretches between them cut out.

import { colour, linearScale, offer, roundStep, Surface, ticks } from "./plot.js";
import { brief, duration, percent, plural } from "./units.js";

const STAGES = { h2d: "H2D", compute: "Compute", d2h: "D2H" };
const BUFFER_COLOURS = ["#4cc9f0", "#f5a84b", "#b0a4f5", "#4ade80", "#ff7ad9", "#f2e863"];
/** The GPU times this many neighbours at a time. */
const BURST = 8;
const CUT_PIXELS = 6;

const panel = document.querySelector("#timeline");
const select = panel.querySelector("select");

function barsOf(batch) {
  return Object.keys(STAGES)
    .filter((stage) => batch[stage])
    .map((stage) => ({ stage, slot: batch.slot, begin: batch[stage].begin_us, end: batch[stage].end_us }));
}

/** The newest runs of batches that follow each other closely, oldest first. */
function runsOf(batches) {
  const newestFirst = batches.map(barsOf).sort((one, other) => other[0].begin - one[0].begin);
  const runs = [];
  for (const [taken, bars] of newestFirst.slice(0, 2 * BURST).entries()) {
    const [begin, end] = [bars[0].begin, bars.at(-1).end];
    if (runs.length === 0 || runs[0].begin - end > 2 * (end - begin)) {
      if (taken >= BURST) break;
      runs.unshift({ bars: [], batches: 0, end });
    }
    const [run] = runs;
    Object.assign(run, { begin, end: Math.max(run.end, end), batches: run.batches + 1 });
    run.bars.unshift(...bars);
  }
  return runs;
}

/** The stretches between the edges of bars, each with the number of bars that cover it. */
function stretchesOf(bars) {
  const edges = bars.flatMap(({ begin, end }) => [begin, end]).sort((one, other) => one - other);
  return edges.slice(1).map((end, index) => {
    const begin = edges[index];
    return { begin, end, depth: bars.filter((bar) => bar.begin <= begin && bar.end >= end).length };
  });
}

/** Gives each bar a `track` in its stage's lane, since a CPU computes several batches at once. */
function stack(bars) {
  const ends = [];
  for (const bar of bars) {
    const free = ends.findIndex((end) => end <= bar.begin + 0.1 * (bar.end - bar.begin));
    bar.track = free < 0 ? ends.length : free;
    ends[bar.track] = bar.end;
  }
  for (const bar of bars) bar.tracks = ends.length;
}

function drawRun(surface, box, run, stages) {
  const x = linearScale(run.begin, run.end, box.left, box.right);
  surface.fill(box, colour("plot"));
  for (const { begin, end, depth } of stretchesOf(run.bars)) {
    if (depth > 1) surface.fill({ ...box, left: x(begin), right: x(end) }, "#1d2a3b");
  }
  const lane = (box.bottom - box.top) / stages.length;
  for (const { stage, slot, begin, end, track, tracks } of run.bars) {
    const height = Math.min((lane - 8) / tracks, 30);
    const top = box.top + lane * (stages.indexOf(stage) + 0.5) + height * (track - tracks / 2);
    const bar = { left: x(begin), right: Math.max(x(end) - 1, x(begin) + 1), top, bottom: top + height - 1 };
    surface.fill(bar, BUFFER_COLOURS[slot % BUFFER_COLOURS.length]);
  }
}

/** Counts the time that is shown, so it stands still across a cut. */
function drawTicks(surface, box, before, length, step) {
  const x = linearScale(before, before + length, box.left, box.right);
  for (const time of ticks(before, before + length, step)) {
    surface.fill({ left: x(time), right: x(time) + 1, top: box.bottom, bottom: box.bottom + 4 }, colour("muted"));
    if (x(time) < surface.width - 20) surface.text(time ? brief(time / 1e6, "s") : "0", x(time), box.bottom + 13);
  }
}

function draw(runs) {
  const surface = new Surface(panel.querySelector("canvas"));
  const box = { left: 58, top: 0, right: surface.width - 1, bottom: surface.height - 20 };
  if (runs.length === 0) return surface.notice({ ...box, left: 0 }, "No batch has run yet");

  const bars = runs.flatMap((run) => run.bars);
  const stages = Object.keys(STAGES).filter((stage) => bars.some((bar) => bar.stage === stage));
  stages.forEach((stage, lane) => {
    stack(bars.filter((bar) => bar.stage === stage));
    surface.text(STAGES[stage], box.left - 6, ((lane + 0.5) * box.bottom) / stages.length, "right");
  });
  const total = runs.reduce((sum, run) => sum + run.end - run.begin, 0);
  const pixels = box.right - box.left - CUT_PIXELS * (runs.length - 1);
  let { left } = box;
  let before = 0;
  for (const run of runs) {
    const right = left + (pixels * (run.end - run.begin)) / total;
    drawRun(surface, { ...box, left, right }, run, stages);
    drawTicks(surface, { ...box, left, right }, before, run.end - run.begin, roundStep(total, pixels / 45));
    before += run.end - run.begin;
    left = right + CUT_PIXELS;
  }
}

function summaryOf(runs) {
  if (runs.length === 0) return "";
  const stretches = runs.flatMap((run) => stretchesOf(run.bars));
  const timeAt = (least) =>
    stretches.reduce((sum, { begin, end, depth }) => sum + (depth >= least ? end - begin : 0), 0);
  const batches = runs.reduce((sum, run) => sum + run.batches, 0);
  const age = -runs.at(-1).end;
  return [
    `${batches} batch${batches === 1 ? "" : "es"} in ${duration(timeAt(1))} of work`,
    timeAt(2) > 0 ? `, overlapping for ${percent(timeAt(2) / timeAt(1))} of it.` : ", one at a time.",
    runs.length > 1 ? ` ${plural(runs.length - 1, "pause")} cut out.` : "",
    age > 2e6 ? ` The last ended ${Math.round(age / 1e6)} s ago.` : "",
  ].join("");
}

/** Takes the batches of /v1/timeline. */
export function showTimeline(batches) {
  select.onchange = () => showTimeline(batches);
  const backend = offer(select, [...new Set(batches.map((batch) => batch.backend))]);
  const runs = runsOf(batches.filter((batch) => batch.backend === backend));
  draw(runs);
  panel.querySelector(".summary").textContent = summaryOf(runs);
}
