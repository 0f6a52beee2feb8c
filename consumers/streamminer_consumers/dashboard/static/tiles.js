// The row of figures about the stream.

/** Render a labelled `value` with a line of `detail`. */
const renderFigure = (label, value, detail, sparkline) =>
  createDiv(
    "figure",
    createDiv("label", label, sparkline),
    createDiv("value", value),
    createDiv("detail", detail),
  );

const withUnit = (value, unit) => [value, " ", createHtml("small", {}, unit)];

function drawTiles(status) {
  const { snapshot, window: size } = status;
  const extent = typeof size === "number" ? formatInteger(size) : size;
  const seen = `${formatInteger(snapshot?.seen ?? status.transactions)} seen`;
  const itemsets = snapshot
    ? `${formatCount(snapshot.itemsets, "itemset")}, count ≥ ${formatInteger(snapshot.min_count)}`
    : "no snapshot yet";
  replaceContent(
    getElement("tiles"),
    renderFigure("Rules", snapshot ? formatInteger(snapshot.rules) : "–", itemsets),
    renderFigure(
      "Window",
      snapshot ? withUnit(formatInteger(snapshot.transactions), "transactions") : "–",
      `${size === "all" ? "all" : `the last ${extent}`}; ${seen}`,
    ),
    renderRecordsTile(status.records),
    renderThroughputTile(status),
    renderLagTile(status),
  );
}

function renderRecordsTile(records) {
  const losses = [
    ...Object.entries(records.rejected),
    ["oversized sessions", records.sessions_oversized],
    ["sessions closed early", records.sessions_closed_early],
  ].filter(([, count]) => count);
  const detail = [...losses, ...Object.entries(records.filtered)]
    .filter(([, count]) => count)
    .map(([cause, count]) => `${formatInteger(count)} ${cause.replaceAll("_", " ")}`);
  const value = withUnit(formatInteger(records.read), "read");
  const tile = renderFigure("Records", value, detail.join(", ") || "none rejected");
  tile.classList.toggle("lossy", losses.length > 0);
  return tile;
}

function renderThroughputTile(status) {
  const { throughput, records, seconds } = status;
  const rates = throughput.map((sample) => [sample.seconds, sample.records_per_second]);
  const rate = isRunning(status) ? rates.at(-1)[1] : records.read / seconds;
  const detail = `${isRunning(status) ? "running for" : "mean over"} ${formatDuration(seconds)}`;
  const value = withUnit(formatCompact(rate), "records/s");
  return renderFigure("Throughput", value, detail, renderSparkline(rates));
}

function renderLagTile({ lag, throughput, clock, open_sessions }) {
  const sessions = open_sessions ? formatCount(open_sessions, "open session") : null;
  if (lag === null && clock) {
    const value = withUnit(clock.slice(11, 19), "UTC");
    return renderFigure("Event time", value, sessions ?? clock.slice(0, 10));
  }
  if (lag === null) return renderFigure("Lag", "–", sessions ?? "measured only on Kafka");
  const lags = throughput
    .filter((sample) => sample.lag !== null)
    .map((sample) => [sample.seconds, sample.lag]);
  const detail = sessions ?? (lag ? "behind" : "caught up");
  return renderFigure("Lag", withUnit(formatCompact(lag), "unread"), detail, renderSparkline(lags));
}

/** Render `points`, pairs of elapsed seconds and a value. */
function renderSparkline(points) {
  if (points.length < 3) return null;
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const maxValue = Math.max(1, ...points.map(([, value]) => value));
  const line = points
    .map(([x, value]) => [(100 * (x - first)) / (last - first), 19 - (18 * value) / maxValue])
    .join("L");
  const title = `The last ${formatDuration(last - first)}, from 0 to ${formatCompact(maxValue)}`;
  return createSvg(
    "svg",
    { class: "sparkline", viewBox: "0 0 100 20", preserveAspectRatio: "none" },
    createSvg("title", {}, title),
    createSvg("path", { class: "area", d: `M0,20L${line}V20Z` }),
    createSvg("path", { class: "line", d: `M${line}` }),
  );
}
