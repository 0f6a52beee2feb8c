// Open breaks, at the top of the page, and the list of all other incidents.

const MAX_EXPANDED_INCIDENTS = 2;
const MAX_BREAKDOWN_ROWS = 6;
/** The step monitor's breakdown covers at most this time. */
const BREAKDOWN_MINUTES = 160;

const isBreak = (incident) => incident.severity === "break";
const hasBothSides = (rule) => rule.antecedent.length > 0 && rule.consequent.length > 0;

/** Whether `incident` leads the page. Once the stream is over, its resolved breaks do too. */
const isFeatured = (incident, status) =>
  isBreak(incident) && (incident.state === "open" || Boolean(report) || !isRunning(status));

function drawBreaks({ incidents }, status, actions) {
  const cards = incidents
    .filter((incident) => isFeatured(incident, status))
    .map((incident, index) => renderBreak(incident, actions, index < MAX_EXPANDED_INCIDENTS));
  const placeholder = !incidents.length && createHtml("p", {}, "No incidents.");
  replaceContent(getElement("incidents"), cards, placeholder);
}

function drawChanges({ incidents, total }, status, actions) {
  const others = incidents.filter((incident) => !isFeatured(incident, status));
  const entries = others.map((incident) =>
    isBreak(incident) ? renderBreak(incident, actions, false) : renderChange(incident, actions),
  );
  getElement("changes-card").hidden = !entries.length;
  replaceContent(getElement("changes"), entries);
  const shown = `${formatInteger(incidents.length)} of ${formatCount(total, "incident")} shown`;
  setText(getElement("change-count"), incidents.length < total ? shown : "");
}

const formatSegment = (segment) =>
  Object.entries(segment ?? {}).map(([field, value]) => `${field}=${value}`);

/** Return a short name for a break, such as `/checkout → /pay`. */
function formatBreakSubject({ antecedent: [source], consequent: [target] }) {
  if (source === undefined && target === undefined) return "Traffic";
  return escapeControls(`${source ?? "any page"} → ${target ?? "any page"}`);
}

function renderStateBadge({ state, kind, severity }) {
  if (state === "resolved") return createSpan("badge resolved", "Resolved");
  if (state === "closed") return createSpan("badge", "Closed");
  if (severity === "break") return createSpan("badge critical", "Open");
  return createSpan(`badge ${kind}`, capitalize(kind));
}

function renderBreak(incident, actions, isExpanded) {
  const { state, kind, group, started_at, segment } = incident;
  const isSilence = kind === "silence";
  const [present, past] = isSilence ? ["has stopped", "stopped"] : ["is failing", "failed"];
  const audience = formatSegment(segment);
  const title = [
    createHtml("bdi", {}, formatBreakSubject(incident)),
    ` ${state === "open" ? present : past} for `,
    audience.length ? renderChips(audience, "", " and ") : "all visitors",
    group !== undefined && [" in ", renderChips([formatGroup(group)])],
  ];
  const heading = [
    renderStateBadge(incident),
    createHtml("h3", {}, title),
    createSpan(
      "muted",
      joinFacts(`${formatInteger(countLost(incident))} lost`, formatTime(started_at)),
    ),
  ];
  const renderBody = () => [
    renderBreakFacts(incident, actions),
    incident.series?.time.length > 0 && renderIncidentChart(incident),
    incident.breakdown?.length > 0 && renderBreakdown(incident),
  ];
  const details = renderDetails(incident.incident_id, heading, renderBody, isExpanded);
  details.className = `incident ${state}`;
  return details;
}

const countLost = ({ expected_count, observed_count }) =>
  Math.max(expected_count - observed_count, 0);

function renderBreakFacts(incident, actions) {
  const { started_at, updated_at, ended_at, before, after, consequent, group } = incident;
  const duration = formatDuration(
    (Date.parse(ended_at ?? updated_at) - Date.parse(started_at)) / 1000,
  );
  const { observed_count, expected_count } = incident;
  const facts = [
    [
      consequent.length ? `Lost clicks to ${truncateText(consequent[0], 24)}` : "Lost clicks",
      formatInteger(countLost(incident)),
      `${formatInteger(observed_count)} of ${formatInteger(expected_count)} expected`,
    ],
    before !== null && ["Step rate", formatPercent(after), `normally ${formatPercent(before)}`],
    ["Began", `${started_at.slice(11, 16)} UTC`, started_at.slice(0, 10)],
    [
      incident.state === "open" ? "Open for" : "Lasted",
      duration,
      `${ended_at ? "until" : "as of"} ${(ended_at ?? updated_at).slice(11, 16)} UTC`,
    ],
  ];
  const onclick = () => actions.openRule(incident, "rules", group);
  const attributes = { class: "link", "data-key": `open ${incident.incident_id}`, onclick };
  return createDiv(
    "facts",
    facts.filter(Boolean).map((fact) => renderFigure(...fact)),
    createHtml(
      "p",
      {},
      escapeControls(incident.summary),
      " ",
      hasBothSides(incident) && createHtml("button", attributes, "Show the rule's history"),
    ),
  );
}

function renderIncidentChart({ incident_id, series, started_at, ended_at }) {
  const { time: times, expected_count: expected, observed_count: observed, minutes } = series;
  const period = minutes === 1 ? "minute" : `${minutes} minutes`;
  const xs = times.map(Date.parse);
  const isDuring = (x) => x >= Date.parse(started_at) && !(x >= Date.parse(ended_at));
  return renderChart({
    key: `chart ${incident_id}`,
    label: `Observed and expected clicks per ${period}`,
    xs,
    times,
    lines: [
      { className: "reference", values: expected },
      { className: "", values: observed, hasArea: true },
    ],
    bands: findRuns(xs, isDuring),
    formatY: formatCompact,
    describePoint: (index) =>
      `${formatTime(times[index])}: ${formatCount(observed[index], "click")}, ` +
      `${formatInteger(expected[index])} expected`,
    legend: [
      ["observed", `clicks per ${period}`],
      ["expected", "expected"],
    ],
  });
}

function renderBreakdown({ breakdown, incident_id, started_at, updated_at }) {
  const minutes = (Date.parse(updated_at) - Date.parse(started_at)) / 60_000;
  const renderRows = (segments) => {
    const rows = segments.map((counts) => {
      const fraction = counts.observed_count / counts.expected_count;
      return [
        renderChips([`${counts.field}=${counts.value}`]),
        [renderBar(Math.min(fraction, 1), 1), formatPercent(fraction)],
        formatInteger(countLost(counts)),
      ];
    });
    return renderTable(["Segment", "Of expected", "Lost"], rows);
  };
  const rest = breakdown.slice(MAX_BREAKDOWN_ROWS);
  const label = formatCount(rest.length, "more segment");
  return createDiv(
    "breakdown",
    renderRows(breakdown.slice(0, MAX_BREAKDOWN_ROWS)),
    rest.length > 0 && renderDetails(`rest ${incident_id}`, label, () => renderRows(rest)),
    minutes > BREAKDOWN_MINUTES &&
      createDiv("muted", `Over the last ${BREAKDOWN_MINUTES} minutes.`),
  );
}

function renderChange(incident, actions) {
  const { incident_id, group, time, sequence, related, more_related, state } = incident;
  const renderButton = (rule) => {
    const onclick = () => actions.openRule(rule, "rules", group);
    const attributes = { class: "plain", "data-key": incident_id + getRuleKey(rule), onclick };
    return createHtml("button", attributes, renderRule(rule));
  };
  const renderRelated = () => [
    related.map((change) => createDiv("related", renderButton(change), formatChange(change))),
    more_related > 0 && `and ${formatInteger(more_related)} more`,
  ];
  const relatedLabel = formatCount(related.length + more_related, "related rule");
  const latest = incident.latest_confidence;
  const outcome = state === "resolved" ? "Recovered to" : "In the window now:";
  const { observed_count, expected_count } = incident;
  const totals = `${formatCount(observed_count, "transaction")}, ${formatInteger(expected_count)} expected`;
  return createDiv(
    "change",
    createDiv("heading", renderStateBadge(incident), renderButton(incident)),
    createDiv("", `At detection: ${formatChange(incident)}`),
    latest !== null &&
      createDiv("", `${outcome} `, createHtml("strong", {}, formatPercent(latest))),
    createDiv("muted", `${state === "open" ? "Since then" : "Meanwhile"}: ${totals}`),
    createDiv(
      "muted",
      joinFacts(
        group !== undefined && formatGroup(group),
        incident.watched && "watched",
        time ? formatTime(time) : `snapshot ${formatInteger(sequence)}`,
        incident.ended_at && `until ${formatTime(incident.ended_at)}`,
      ),
    ),
    related.length + more_related > 0 && renderDetails(incident_id, relatedLabel, renderRelated),
  );
}

function formatChange({ kind, before, after, support_before, support_after }) {
  const formatSpan = (...ends) =>
    ends.map((fraction) => (fraction === null ? "none" : formatPercent(fraction))).join(" → ");
  const confidence = `confidence ${formatSpan(before, after)}`;
  if (kind !== "appeared" || support_after === null) return confidence;
  return `support ${formatSpan(support_before, support_after)}, at confidence ${formatPercent(after)}`;
}
