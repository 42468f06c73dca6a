// What one card has received from /v1/spectrum: recent slices, the max-hold, and the ranges that suit them.

export const SPAN_MS = 20000;
/** Tunings that a stream visits within this time are shown side by side. */
const SWEEP_MS = 1000;
const SHARE_MS = 3000;
const ONSET_MS = 300;
const ONSET_SHARE_OF_BAND = 0.02;
const MOST_TUNINGS = 256;

const tuningOf = ({ low, high, step }) => `${low} ${high} ${step}`;

/** Raises each of `pixels`, which span `band`, to the highest column of `trace` that touches it. */
export function project(trace, band, pixels) {
  const perHertz = pixels.length / (band.high - band.low);
  trace.levels.forEach((level, column) => {
    const from = Math.floor((trace.low + column * trace.step - band.low) * perHertz + 1e-6);
    const to = Math.floor((Math.min(trace.low + (column + 1) * trace.step, trace.high) - band.low) * perHertz + 1e-6);
    const end = Math.min(Math.max(to, from + 1), pixels.length);
    for (let pixel = Math.max(from, 0); pixel < end; ++pixel) pixels[pixel] = Math.max(pixels[pixel], level);
  });
}

export class Spectra {
  /** Oldest first. Each stands for the time from its `begin_ms` to its `time_ms`. */
  slices = [];
  now = 0;
  /** By tuning: the newest trace of each that is current, and the highest levels since the hold was cleared. */
  live = new Map();
  held = new Map();
  /** `{low, high}` in Hz and in dB, once there is something to show. */
  band;
  range;
  #pause = Infinity;

  get newest() {
    return this.slices.at(-1)?.time_ms ?? 0;
  }

  add({ time_ms, slices }) {
    this.now = time_ms;
    for (const slice of slices) this.#addSlice(slice);
    while (this.slices.length > 1 && this.now - this.slices[0].time_ms > SPAN_MS) this.slices.shift();
    if (slices.some((slice) => slice.traces.length > 0)) this.#fit();
  }

  #addSlice(slice) {
    // A slow stream's row fills the time since its last one, but a pause that is out of step stays dark.
    const pause = this.slices.length > 0 ? slice.time_ms - this.newest : 50;
    slice.begin_ms = slice.time_ms - (pause <= 2 * this.#pause + 300 ? pause : 50);
    this.#pause = this.slices.length > 0 ? pause : Infinity;
    this.#markOnsets(slice);
    this.slices.push(slice);

    for (const trace of slice.traces) {
      trace.levels = Float32Array.from(trace.levels, (level) => level ?? -Infinity);
      const tuning = tuningOf(trace);
      const held = this.held.get(tuning)?.levels ?? trace.levels;
      this.live.set(tuning, { ...trace, time_ms: slice.time_ms });
      this.held.set(tuning, { ...trace, levels: held.map((level, at) => Math.max(level, trace.levels[at])) });
      if (this.held.size > MOST_TUNINGS) this.held.delete(this.held.keys().next().value);
    }
  }

  /** An event is an onset unless another lay near it just before. */
  #markOnsets({ events, traces: [trace] }) {
    const earlier = this.events(ONSET_MS);
    const near = trace ? ONSET_SHARE_OF_BAND * (trace.high - trace.low) : Infinity;
    for (const event of events) {
      event.onset = earlier.every((other) => Math.abs(other.frequency - event.frequency) > near);
      earlier.push(event);
    }
  }

  #fit() {
    const newest = Math.max(...Array.from(this.live.values(), (trace) => trace.time_ms));
    for (const [tuning, trace] of this.live) {
      if (newest - trace.time_ms > SWEEP_MS) this.live.delete(tuning);
    }
    const traces = [...this.live.values()];
    this.band = {
      low: Math.min(...traces.map((trace) => trace.low)),
      high: Math.max(...traces.map((trace) => trace.high)),
    };

    const levelsOf = (some) => Float32Array.from(some.flatMap((trace) => [...trace.levels])).filter(Number.isFinite).sort();
    const live = levelsOf(traces);
    const held = levelsOf([...this.live.keys()].flatMap((tuning) => this.held.get(tuning) ?? []));
    if (live.length > 0) this.#fitRange(live[Math.floor(live.length / 10)], held.at(-1) ?? live.at(-1));
    const events = this.events(SPAN_MS).map((event) => event.level_db).sort((one, other) => one - other);
    if (live.length === 0 && events.length > 0) this.#fitRange(events[0] - 10, events.at(-1));
  }

  /** Moves only when the signal no longer suits it, so that the picture stands still. */
  #fitRange(floor, peak) {
    const { low, high } = this.range ?? {};
    if (floor >= low + 2 && floor <= low + 22 && peak <= high && peak >= high - 35) return;
    const fitted = 5 * Math.floor((floor - 6) / 5);
    this.range = { low: fitted, high: Math.max(5 * Math.ceil((peak + 6) / 5), fitted + 30) };
  }

  #last(milliseconds) {
    return this.slices.filter((slice) => this.newest - slice.time_ms <= milliseconds);
  }

  /** Those of the newest slice, and of that long before it. */
  events(milliseconds) {
    return this.#last(milliseconds).flatMap((slice) => slice.events);
  }

  /** Of the rows that the stream made lately. Undefined if it made none. */
  get shareSeen() {
    const total = (key) => this.#last(SHARE_MS).reduce((sum, slice) => sum + slice[key], 0);
    return total("rows") > 0 ? total("rows_seen") / total("rows") : undefined;
  }

  /** The strongest live column, or the one at `hertz`, as `{hertz, level, step}`. */
  column(hertz) {
    let best;
    for (const { low, high, step, levels } of this.live.values()) {
      const index = hertz === undefined ? levels.indexOf(Math.max(...levels)) : Math.floor((hertz - low) / step);
      if (!(levels[index] > (best?.level ?? -Infinity))) continue;
      best = { hertz: (low + index * step + Math.min(low + (index + 1) * step, high)) / 2, level: levels[index], step };
    }
    return best;
  }
}
