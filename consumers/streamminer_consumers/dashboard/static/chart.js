// A line chart that can be read with a pointer, by touch and with the arrow keys.

/** Rows of [maximum span in hours, start, end]: the slice of an ISO 8601 time used as a label. */
const TIME_LABEL_SLICES = [
  [0.2, 11, 19],
  [24, 11, 16],
  [144, 5, 16],
  [Infinity, 0, 10],
];

const MIN_LABEL_SPACING = 70;
const LABEL_INTERVALS_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];

/** The x value under each chart's cursor, by the chart's key. It survives redraws. */
const cursorPositions = new Map();

/**
 * Render a chart with a readout and a legend. It is drawn once its size is known.
 *
 * - `xs` are increasing numbers, and `times` their ISO 8601 times or nulls.
 * - Each of `lines` has a `className`, `values` (null leaves a gap) and optionally `hasArea`.
 * - Each of `bands` shades the indices `first` to `last`. Each of `markers` is a line at `x`.
 * - `describePoint(index)` returns the readout, and `legend` lists [className, text] pairs.
 */
function renderChart(chart) {
  const { key, label, xs, lines, describePoint, legend } = chart;
  const [readout, cursor] = [createSpan("readout"), createSvg("g", { class: "cursor" })];
  let scale;
  const getCursorIndex = () => findNearestIndex(xs, cursorPositions.get(key) ?? xs.at(-1));
  const moveCursor = (x) => {
    if (x === undefined) cursorPositions.delete(key);
    else cursorPositions.set(key, x);
    const index = getCursorIndex();
    readout.ariaLive = document.activeElement === plot ? "polite" : "off";
    setText(readout, describePoint(index));
    if (scale) replaceContent(cursor, renderCursor(xs[index], lines, index, scale));
  };
  const followPointer = ({ clientX }) =>
    scale && moveCursor(scale.invertX(clientX - plot.getBoundingClientRect().x));
  const plot = createHtml("div", {
    class: "plot",
    "data-key": key,
    tabindex: 0,
    role: "group",
    "aria-label": `${label}. The arrow keys move through its points.`,
    onpointerdown: followPointer,
    onpointermove: followPointer,
    // A finger leaves as soon as it lifts, and its reading must stay.
    onpointerleave: ({ pointerType }) => pointerType === "mouse" && moveCursor(undefined),
    onkeydown(event) {
      const index = getCursorIndex();
      const targets = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: xs.length - 1 };
      if (!(event.key in targets)) return;
      event.preventDefault();
      const target = Math.max(targets[event.key], 0);
      moveCursor(target < xs.length - 1 ? xs[target] : undefined);
    },
  });
  const observer = new ResizeObserver(() => {
    if (!plot.isConnected) return observer.disconnect();
    scale = createChartScale(chart, plot.clientWidth, plot.clientHeight);
    const layers = [renderBands, renderAxes, renderLines, renderMarkers];
    const content = layers.map((renderLayer) => renderLayer(chart, scale));
    replaceContent(plot, createSvg("svg", { "aria-hidden": true }, content, cursor));
    moveCursor(cursorPositions.get(key));
  });
  observer.observe(plot);
  moveCursor(cursorPositions.get(key));
  const keys = legend.filter(Boolean).map(([name, text]) => createSpan(`key ${name}`, text));
  return createDiv("chart", plot, createDiv("caption", readout, createSpan("legend", keys)));
}

const findNearestIndex = (values, target) =>
  values.reduce(
    (best, value, index) =>
      Math.abs(value - target) < Math.abs(values[best] - target) ? index : best,
    0,
  );

function createChartScale({ xs, lines, maxY }, width, height) {
  const [left, right, top, bottom] = [44, Math.max(width - 12, 100), 12, height - 22];
  const highest = maxY ?? (Math.max(...lines.flatMap((line) => line.values)) || 1);
  const step = maxY ? maxY / 4 : roundStep(highest / 4);
  const ticks = Array.from({ length: Math.ceil(highest / step) + 1 }, (_, n) => n * step);
  const [first, span] = [xs[0], xs.at(-1) - xs[0]];
  const scaleX = (x) => left + (right - left) * (span ? (x - first) / span : 0.5);
  const scaleY = (y) => bottom - ((bottom - top) * y) / ticks.at(-1);
  const invertX = (pixel) => first + (span * (pixel - left)) / (right - left);
  return { left, right, top, bottom, ticks, scaleX, scaleY, invertX };
}

/** Round `size` up to 1, 2 or 5 times a power of ten. */
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= size);
}

/** Return the `first` and `last` index of each run of `values` that satisfy `predicate`. */
function findRuns(values, predicate) {
  const runs = [];
  values.forEach((value, index) => {
    if (!predicate(value)) return;
    if (runs.at(-1)?.last === index - 1) runs.at(-1).last = index;
    else runs.push({ first: index, last: index });
  });
  return runs;
}

function renderBands({ xs, bands }, { scaleX, left, right, top, bottom }) {
  const getMidpoint = (index) => scaleX((xs[index] + xs[index + 1]) / 2);
  return bands.map(({ first, last }) => {
    const x = first ? getMidpoint(first - 1) : left;
    const width = (last < xs.length - 1 ? getMidpoint(last) : right) - x;
    return createSvg("rect", { class: "band", x, y: top, width, height: bottom - top });
  });
}

function renderAxes({ xs, times, formatY }, { scaleX, scaleY, ticks, left, right, bottom }) {
  const gridLines = ticks.map((y) => [
    createSvg("path", { class: "grid", d: `M${left},${scaleY(y)}H${right}` }),
    createSvg("text", { x: left - 7, y: scaleY(y) + 4, "text-anchor": "end" }, formatY(y)),
  ]);
  const spanHours = (Date.parse(times.at(-1)) - Date.parse(times[0])) / 3_600_000;
  const [, start, end] = TIME_LABEL_SLICES.find(([maxHours]) => !(spanHours > maxHours));
  // Label the first point of each round interval of time.
  const minIntervalMinutes = (spanHours * 60 * MIN_LABEL_SPACING) / (right - left);
  const intervalMinutes = LABEL_INTERVALS_MINUTES.find((size) => size >= minIntervalMinutes);
  const intervals = times.map((time) => Math.floor(Date.parse(time) / 60_000 / intervalMinutes));
  let nextFreePixel = -Infinity;
  const labels = xs.map((x, index) => {
    const previous = index ? intervals[index - 1] : xs.length > 8 && intervals[0];
    if (scaleX(x) < nextFreePixel || (spanHours > 0.2 && intervals[index] === previous))
      return null;
    const text = times[index]?.slice(start, end).replace("T", " ") ?? formatInteger(x);
    if (scaleX(x) + measureTextWidth(text) / 2 > right + 12) return null;
    nextFreePixel = scaleX(x) + Math.max(measureTextWidth(text) + 16, 0.8 * MIN_LABEL_SPACING);
    return createSvg("text", { x: scaleX(x), y: bottom + 16, "text-anchor": "middle" }, text);
  });
  return createSvg("g", { class: "axes" }, gridLines, labels);
}

const renderLines = ({ xs, lines }, { scaleX, scaleY, bottom }) =>
  lines.map(({ className, values, hasArea }) =>
    findRuns(values, (value) => value !== null).map(({ first, last }) => {
      const points = xs
        .slice(first, last + 1)
        .map((x, n) => [scaleX(x), scaleY(values[first + n])]);
      const d = `M${points.join("L")}h0`; // The zero-length segment renders a lone point as a dot.
      return [
        hasArea && createSvg("path", { class: "area", d: `${d}V${bottom}H${points[0][0]}Z` }),
        createSvg("path", { class: `line ${className}`, d }),
      ];
    }),
  );

const renderMarkers = ({ markers = [] }, { scaleX, top, bottom }) =>
  markers.map(({ x, className }) =>
    createSvg(
      "g",
      { class: `marker ${className}` },
      createSvg("path", { d: `M${scaleX(x)},${top}V${bottom}` }),
      createSvg("circle", { cx: scaleX(x), cy: top - 4, r: 4 }),
    ),
  );

function renderCursor(x, lines, index, { scaleX, scaleY, top, bottom }) {
  const value = lines.map((line) => line.values[index]).findLast((y) => y !== null);
  return [
    createSvg("path", { d: `M${scaleX(x)},${top}V${bottom}` }),
    value !== undefined && createSvg("circle", { cx: scaleX(x), cy: scaleY(value), r: 4 }),
  ];
}
