// What the charts share: a sharp canvas, scales, ticks and lines.

const style = getComputedStyle(document.documentElement);
export const colour = (name) => style.getPropertyValue(`--${name}`);

/** Maps values to pixels. `invert` maps back. */
export function linearScale(low, high, from, to) {
  const scale = (value) => from + ((value - low) / (high - low)) * (to - from);
  scale.invert = (pixel) => low + ((pixel - from) / (to - from)) * (high - low);
  return scale;
}

/** The least step of 1, 2 or 5 times a power of ten that cuts `span` into at most `most` parts. */
export function roundStep(span, most) {
  const least = span / Math.max(most, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10].find((factor) => factor * decade >= least * (1 - 1e-9));
}

export function ticks(low, high, step) {
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 200);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

/** A cleared canvas, addressed in CSS pixels. A box is `{left, top, right, bottom}`. */
export class Surface {
  constructor(canvas) {
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
    this.context.textBaseline = "middle";
    this.context.lineJoin = "round";
  }

  fill({ left, top, right, bottom }, paint) {
    this.context.fillStyle = paint;
    this.context.fillRect(left, top, right - left, bottom - top);
  }

  text(text, x, y, align = "center", paint = colour("muted")) {
    this.context.textAlign = align;
    this.context.fillStyle = paint;
    this.context.fillText(text, x, y);
  }

  /** Says why a box is empty. */
  notice(box, text) {
    this.text(text, (box.left + box.right) / 2, (box.top + box.bottom) / 2);
  }

  horizontalRule(box, y) {
    this.fill({ ...box, top: Math.round(y), bottom: Math.round(y) + 1 }, colour("grid"));
  }

  verticalRule(box, x) {
    this.fill({ ...box, left: Math.round(x), right: Math.round(x) + 1 }, colour("grid"));
  }

  /** Joins `[x, y]` points, and breaks the line where `y` is not finite. A lone point is a dot. */
  line(points, paint, width = 1) {
    const { context } = this;
    context.beginPath();
    let joined = false;
    for (const [x, y] of points) {
      if (Number.isFinite(y) && !joined) context.moveTo(x - 1, y);
      joined = Number.isFinite(y);
      if (joined) context.lineTo(x, y);
    }
    Object.assign(context, { strokeStyle: paint, lineWidth: width, lineCap: "round" }).stroke();
  }

  dots(points, paint, radius) {
    this.context.fillStyle = paint;
    for (const [x, y] of points) {
      this.context.beginPath();
      this.context.arc(x, y, radius, 0, 2 * Math.PI);
      this.context.fill();
    }
  }

  within({ left, top, right, bottom }, draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(left, top, right - left, bottom - top);
    this.context.clip();
    draw();
    this.context.restore();
  }
}

/** Keeps the choice while it is on offer, and hides a select that offers none. Returns the choice. */
export function offer(select, names) {
  const chosen = select.value;
  if (names.join("\n") !== Array.from(select.options, (option) => option.value).join("\n")) {
    select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
  select.hidden = names.length === 0;
  return select.value;
}

export const instantiate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
