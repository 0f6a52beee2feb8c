// Formatting of numbers, times and item names.

const createFormatter = (options) => new Intl.NumberFormat("en", options).format;
const formatInteger = createFormatter({ maximumFractionDigits: 0 });
const formatCompact = createFormatter({ notation: "compact", maximumSignificantDigits: 3 });
const formatDecimal = createFormatter({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalize = (word) => word[0].toUpperCase() + word.slice(1).replaceAll("_", " ");
const joinFacts = (...facts) => facts.filter(Boolean).join(" · ");
const compareNaturally = new Intl.Collator("en", { numeric: true }).compare;

function formatPercent(fraction) {
  if (!Number.isFinite(fraction)) return "–";
  return fraction ? `${formatDecimal(fraction * 100)}%` : "0%";
}

/** Format an ISO 8601 time in UTC, without its seconds if they are zero. */
const formatTime = (iso) => `${iso.slice(0, 10)} ${iso.slice(11, 19).replace(/:00$/, "")} UTC`;

function formatDuration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 48 * 60) return `${formatInteger(minutes / (24 * 60))} days`;
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  if (minutes >= 1) return `${minutes} min`;
  return `${seconds < 2 ? seconds.toFixed(2) : Math.floor(seconds)} s`;
}

function formatMeasure(name, value) {
  if (value === null) return "∞";
  if (name === "count" || Math.abs(value) >= 1000) return formatInteger(value);
  if (name === "support" || name === "confidence") return formatPercent(value);
  return value && Math.abs(value) < 0.001 ? value.toExponential(1) : formatDecimal(value);
}

/** Escape control characters and bidirectional controls. */
const escapeControls = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

/** Truncate `text` to `maxLength` characters by removing its middle. */
function truncateText(text, maxLength) {
  const characters = [...escapeControls(text)];
  const excess = characters.length - maxLength;
  if (excess > 0) characters.splice(maxLength >> 1, excess + 1, "…");
  return characters.join("");
}

const formatGroup = (group) => truncateText(group, 60) || "(empty)";

const getRuleKey = (rule) => JSON.stringify([rule.antecedent, rule.consequent]);

const formatRule = (rule) =>
  escapeControls(`${rule.antecedent.join(", ")} → ${rule.consequent.join(", ")}`);

/** Map each of `names` to a label of at most `maxLength` characters that distinguishes it. */
function abbreviateNames(names, maxLength) {
  const uniqueNames = [...new Set(names)];
  const segmentLists = uniqueNames.map((name) => escapeControls(name).split(/(?=[/?&])/));
  const frequencies = new Map();
  for (const segment of segmentLists.flatMap((segments) => [...new Set(segments)])) {
    frequencies.set(segment, (frequencies.get(segment) ?? 0) + 1);
  }
  const labels = new Map(
    uniqueNames.map((name, index) => [
      name,
      omitCommonSegments(segmentLists[index], frequencies, maxLength),
    ]),
  );
  for (const collisions of Map.groupBy(uniqueNames, (name) => labels.get(name)).values()) {
    if (collisions.length === 1) continue;
    for (const name of collisions) labels.set(name, excerptDifference(name, collisions, maxLength));
  }
  return labels;
}

/** Join the `segments` of a URL, omitting those that most names share until the rest fits. */
function omitCommonSegments(segments, frequencies, maxLength) {
  const retained = [...segments];
  const joinRetained = () => retained.join("").replace(/…+/g, "…");
  const omissionOrder = [...segments.keys()].sort(
    (a, b) => frequencies.get(segments[b]) - frequencies.get(segments[a]),
  );
  for (const index of omissionOrder.slice(0, -1)) {
    if (joinRetained().length <= maxLength) break;
    retained[index] = "…";
  }
  const label = joinRetained();
  return label.length > maxLength ? truncateText(label.replace(/^…/, ""), maxLength) : label;
}

/** Return the part of `name` around its first difference from the most similar of `others`. */
function excerptDifference(name, others, maxLength) {
  const characters = [...escapeControls(name)];
  const countSharedPrefix = (other) => {
    const otherCharacters = [...escapeControls(other)];
    const index = characters.findIndex((character, n) => character !== otherCharacters[n]);
    return index < 0 ? characters.length : index;
  };
  const difference = Math.max(...others.filter((other) => other !== name).map(countSharedPrefix));
  const start = Math.max(0, difference - (maxLength >> 1));
  const end = start + maxLength - 2;
  const excerpt = characters.slice(start, end).join("");
  return `${start ? "…" : ""}${excerpt}${end < characters.length ? "…" : ""}`;
}

const measuringContext = document.createElement("canvas").getContext("2d");
measuringContext.font = `12px ${getComputedStyle(document.body).fontFamily}`;

/** Return the width in pixels of `text` as a chart label. */
const measureTextWidth = (text) => measuringContext.measureText(text).width;
