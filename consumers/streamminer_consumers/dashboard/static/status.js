// The header, the tab's title, the notices, and the figures about the stream.

/** The label and the badge class of each state that the header shows. */
const STATE_BADGES = {
  warming: ["Warming up", "warning"],
  live: ["Live", "good"],
  paused: ["Paused", "warning"],
  ended: ["Ended", ""],
  report: ["Report", ""],
  stopped: ["Stopped", "warning"],
  failed: ["Failed", "bad"],
  silent: ["No records", "bad"],
  stalled: ["Stalled", "bad"],
  standby: ["Standby", "warning"],
  connecting: ["Connecting to Kafka", "bad"],
  restoring: ["Restoring", "warning"],
  network: ["Disconnected", "bad"],
  timeout: ["Not responding", "bad"],
};

const isRunning = (status) => ["live", "warming"].includes(status.state);

/** Return the key of `STATE_BADGES` to show. A fault takes precedence over a pause. */
function getDisplayedState({ status, outage, isPaused }) {
  if (outage) return outage;
  if (!isRunning(status)) return status.state;
  if (report) return "report";
  if (status.health !== "ok") return status.health;
  return isPaused ? "paused" : status.state;
}

/** Draw what stays current during a pause: the state, the open incidents and the notices. */
function drawHealth(session) {
  const { status, outage, isPaused } = session;
  const state = getDisplayedState(session);
  const [label, tone] = STATE_BADGES[state];
  const { breaks = 0, regressions = 0 } = status?.open_incidents ?? {};
  const hasIncidents = breaks + regressions > 0;
  getElement("state").className = `badge ${tone === "good" && hasIncidents ? "" : tone}`;
  setText(getElement("state"), label);

  const incidentLabel = breaks
    ? formatCount(breaks, "open incident")
    : `${formatCount(regressions, "rule")} down`;
  const badge = getElement("incident-badge");
  badge.hidden = !hasIncidents;
  badge.className = `badge ${breaks ? "critical" : "warning"}`;
  setText(badge, hasIncidents ? incidentLabel : "");
  document.title = joinFacts(
    tone === "bad" && `⚠ ${label}`,
    hasIncidents && `${breaks ? "🔴 " : ""}${incidentLabel}`,
    status && escapeControls(status.title),
    "streamminer",
  );
  document.body.classList.toggle("offline", Boolean(outage));
  const canPause = !report && Boolean(status) && (isPaused || isRunning(status));
  getElement("pause").hidden = !canPause;
  getElement("pause").ariaPressed = isPaused;
  drawNotices(state, session);
}

function drawNotices(state, { status, shown, error, hasRestarted, respondedAt }) {
  const snapshot = shown?.status.snapshot;
  const idleTime = status && formatDuration(status.idle_seconds);
  const age = respondedAt ? ` These figures are from ${formatTime(respondedAt)}.` : "";
  const messageByState = {
    network: `The server cannot be reached. The page keeps trying.${age}`,
    timeout: `The server does not respond. The page keeps trying.${age}`,
    silent: `No record has arrived for ${idleTime}. Check the site and the event producers.`,
    stalled: `The miner has read no record for ${idleTime}, and may be hung. Check its log.`,
    standby: "This instance is a standby. Open the leader's dashboard for current figures.",
    connecting: "The stage is not connected to Kafka, so these figures may be out of date.",
    failed: "Mining stopped with an error. These are its last results.",
    stopped: "Mining was stopped before the end of its input.",
    report: "This report was written while the stream was running.",
  };
  const restart = status && `The server restarted at ${formatTime(status.started_at)}`;
  const notices = [
    messageByState[state],
    error && `${capitalize(error.slice(0, 1))}${error.slice(1)}.`,
    status?.resumed
      ? `${restart} and restored its open incidents. Histories begin there.`
      : hasRestarted && `${restart}. Histories begin there.`,
    shown?.isGroupMissing && `The group ${formatGroup(shown.view.group)} has no snapshot here.`,
    snapshot?.limited &&
      "This snapshot is limited: the window has more patterns than max_patterns allows, so it " +
        `holds only those with a count of ${formatInteger(snapshot.min_count)} or more.`,
    report?.groups.length < status?.groups &&
      `This report has ${report.groups.length} of ${formatInteger(status.groups)} groups: ` +
        "those with incidents first, then the largest.",
  ].filter((text) => text && !dismissedNotices.has(text));
  const container = getElement("notices");
  if (container.dataset.text === notices.join("")) return;
  container.dataset.text = notices.join("");
  replaceContent(container, notices.map(renderNotice));
}

const dismissedNotices = new Set();

function renderNotice(text) {
  const onclick = () => {
    dismissedNotices.add(text);
    notice.remove();
  };
  const button = createHtml("button", { class: "link", onclick }, "Dismiss");
  const notice = createHtml("p", { class: "notice" }, text, isRestartNotice(text) && button);
  return notice;
}

const isRestartNotice = (text) => text.startsWith("The server restarted");

function drawHeader({ title, snapshot, lag }, groups, view) {
  setText(getElement("title"), truncateText(title, 60));
  const position = joinFacts(
    snapshot && `Snapshot ${formatInteger(snapshot.sequence)}`,
    snapshot?.end && formatTime(snapshot.end),
    lag > 0 && `lag ${formatCompact(lag)}`,
    report && `written ${formatTime(report.written)}`,
  );
  setText(getElement("position"), position);
  getElement("group-selector").hidden = !groups.length;
  const options = groups
    .toSorted((a, b) => compareNaturally(a.group, b.group))
    .map(({ group, transactions, open_breaks }) => [
      group,
      `${formatGroup(group)} (${formatInteger(transactions)})${open_breaks ? " ⚠" : ""}`,
    ]);
  setSelectOptions(getElement("group"), options, view.group);
}

/** Name the options that would add the missing sections. */
function drawHint({ snapshot }) {
  const missing = [
    snapshot?.findings === undefined && "--findings 10 for the strongest associations in words",
    snapshot?.funnels === undefined && '--funnel "/cart -> /pay" for conversion and drop-off',
  ].filter(Boolean);
  const isShown = snapshot && !report && missing.length > 0;
  setText(getElement("hint"), isShown ? `Add ${missing.join(", or ")}.` : "");
}
