// Draws a spectrum above its waterfall, on one frequency axis.

import { colour, linearScale, roundStep, Surface, ticks } from "./plot.js";
import { project, SPAN_MS } from "./spectra.js";
import { decimalsFor, fixed, prefixOf } from "./units.js";

const SHADES = 256;

/** From weak to strong, rising steadily in lightness. */
function paintShades(context, box) {
  const gradient = context.createLinearGradient(0, box.bottom, 0, box.top);
  ["#070b18", "#12275a", "#17639b", "#1fa8a8", "#7fd66b", "#f4e55a", "#fffbe6"].forEach((stop, index, stops) =>
    gradient.addColorStop(index / (stops.length - 1), stop),
  );
  context.fillStyle = gradient;
  context.fillRect(box.left, box.top, box.right - box.left, box.bottom - box.top);
}

const palette = (() => {
  const context = new OffscreenCanvas(1, SHADES).getContext("2d");
  paintShades(context, { left: 0, top: 0, right: 1, bottom: SHADES });
  return new Uint32Array(context.getImageData(0, 0, 1, SHADES).data.buffer).reverse();
})();

const emptyPixels = (length) => new Float32Array(length).fill(-Infinity);

/** A slice's levels pixel by pixel, kept until the band or the width changes. */
function pixelsOf(slice, band, width) {
  const view = `${band.low} ${band.high} ${width}`;
  if (slice.view !== view) {
    Object.assign(slice, { view, pixels: emptyPixels(width) });
    for (const trace of slice.traces) project(trace, band, slice.pixels);
  }
  return slice.pixels;
}

/** Slices that share a line of pixels are joined by maximum, so that no burst falls between two lines. */
function waterfallImage({ slices, now, band, range }, width, height) {
  const image = new ImageData(width, height);
  const colours = new Uint32Array(image.data.buffer);
  const levels = emptyPixels(width * height);
  // Lines are tied to the daemon's clock, or the picture would shimmer as it scrolls.
  const lineOf = (time) => Math.floor((now * height) / SPAN_MS) - Math.floor((time * height) / SPAN_MS);
  const shadesPerDecibel = SHADES / (range.high - range.low);
  for (const slice of slices) {
    const pixels = pixelsOf(slice, band, width);
    const first = lineOf(slice.time_ms);
    const end = Math.min(Math.max(lineOf(slice.begin_ms), first + 1), height);
    for (let at = first * width; at < end * width; ++at) {
      const level = pixels[at % width];
      if (level <= levels[at]) continue;
      levels[at] = level;
      colours[at] = palette[Math.min(Math.max(Math.floor((level - range.low) * shadesPerDecibel), 0), SHADES - 1)];
    }
  }
  return image;
}

function drawWaterfall(surface, box, spectra, x, hasRows) {
  const { context } = surface;
  const y = linearScale(0, SPAN_MS, box.top, box.bottom);
  for (const age of ticks(0, SPAN_MS - 1, 5000)) {
    surface.text(age ? `−${age / 1000} s` : "now", box.left - 6, Math.max(y(age), box.top + 5), "right");
  }
  const [width, height] = [box.right - box.left, box.bottom - box.top];
  const picture = new OffscreenCanvas(width, height);
  picture.getContext("2d").putImageData(waterfallImage(spectra, width, height), 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(picture, box.left, box.top);

  surface.within(box, () => {
    context.fillStyle = colour("event");
    for (const { time_ms, events } of spectra.slices) {
      const top = y(spectra.now - time_ms);
      for (const { frequency, onset } of events) {
        // Over rows, a steady carrier's marks would paint it out.
        if (!hasRows) context.fillRect(x(frequency) - 1, top, 2, 2);
        else if (onset) drawMark(context, x(frequency), top - 3, 3);
      }
    }
  });
}

/** A triangle whose tip is at `x`, `y`. */
function drawMark(context, x, y, size) {
  context.beginPath();
  context.moveTo(x, y);
  context.lineTo(x - size, y - 1.6 * size);
  context.lineTo(x + size, y - 1.6 * size);
  context.fill();
}

function drawTrace(surface, box, trace, x, y, name) {
  const centre = (column) => Math.min(trace.low + (column + 0.5) * trace.step, trace.high);
  const points = Array.from(trace.levels, (level, column) => [x(centre(column)), y(level)]);
  if (name === "live" && points.length > 0) {
    const { context } = surface;
    context.beginPath();
    context.moveTo(points[0][0], box.bottom);
    for (const [across, down] of points) context.lineTo(across, Math.min(down, box.bottom));
    context.lineTo(points.at(-1)[0], box.bottom);
    context.fillStyle = "#4cc9f022";
    context.fill();
  }
  surface.line(points, colour(name));
}

function drawSpectrum(surface, box, spectra, x, unit) {
  const { low, high } = spectra.range;
  const y = linearScale(low, high, box.bottom, box.top);
  for (const level of ticks(low, high, roundStep(high - low, (box.bottom - box.top) / 22))) {
    surface.horizontalRule(box, y(level));
    if (y(level) < box.bottom - 5) surface.text(fixed(level, 0), box.left - 6, y(level), "right");
  }
  surface.text(unit, box.left - 6, 7, "right", colour("text"));
  // The level axis doubles as the waterfall's key.
  paintShades(surface.context, { ...box, left: box.right + 4, right: box.right + 10 });
  surface.within(box, () => {
    for (const trace of spectra.held.values()) drawTrace(surface, box, trace, x, y, "hold");
    for (const trace of spectra.live.values()) drawTrace(surface, box, trace, x, y, "live");
    surface.context.fillStyle = colour("event");
    for (const event of spectra.events(0)) drawMark(surface.context, x(event.frequency), y(event.level_db) - 3, 4);
  });
}

function drawFrequencyAxis(surface, box, { low, high }, x, axis) {
  const { factor, prefix } = axis === "Hz" ? prefixOf(Math.max(-low, high)) : { factor: 1, prefix: "" };
  const unitWidth = surface.context.measureText(prefix + axis).width;
  const labelOf = (value, step) => fixed(value / factor, decimalsFor(step / factor));
  const room = 24 + 7 * labelOf(high, (high - low) / 10).length;
  const step = Math.max(roundStep(high - low, (box.right - box.left) / room), axis === "sample" ? 1 : 0);
  for (const value of ticks(low, high, step)) {
    surface.verticalRule(box, x(value));
    if (x(value) < box.right + 18 - unitWidth - room / 2) surface.text(labelOf(value, step), x(value), box.bottom + 11);
  }
  surface.text(prefix + axis, box.right + 10, box.bottom + 11, "right", colour("text"));
}

/**
 * `unit` and `axis` are the units of level and of frequency. `selection` is a pair of pixels to highlight, and
 * `notice` says why there is nothing to draw.
 * Returns the scale of the frequency axis, if there is one.
 */
export function drawSpectra(canvas, spectra, { unit, axis, hasRows, selection, notice }) {
  const surface = new Surface(canvas);
  const whole = { left: 42, top: 20, right: surface.width - 10, bottom: surface.height - 4 };
  if (whole.right <= whole.left) return undefined;
  const upper = { ...whole, bottom: Math.round(0.42 * surface.height) };
  const lower = { ...whole, top: upper.bottom + 21 };
  for (const box of [upper, lower]) surface.fill(box, colour("plot"));
  if (!spectra.range) surface.notice(upper, notice);
  if (!spectra.band) return undefined;

  const x = linearScale(spectra.band.low, spectra.band.high, whole.left, whole.right);
  drawFrequencyAxis(surface, upper, spectra.band, x, axis);
  if (spectra.range) {
    drawSpectrum(surface, upper, spectra, x, unit);
    drawWaterfall(surface, lower, spectra, x, hasRows);
  }
  if (selection) surface.within(whole, () => surface.fill({ ...whole, left: selection[0], right: selection[1] }, "#fff3"));
  return x;
}
