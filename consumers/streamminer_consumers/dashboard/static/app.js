// The update loop: it loads the data for the user's view, and then draws it.

const MAX_ALERTS = 500;
const GROUPS_REFRESH_INTERVAL_S = 5;

/** What the user has selected. It is replaced, never mutated. */
let view = readViewFromUrl();

const session = {
  /** The server's latest status, also during a pause. */
  status: null,
  /** The view on the screen, with the responses that it was drawn from. */
  shown: null,
  isPaused: false,
  /** Whether a mouse is over the table's rows, which must then not move. */
  isPointingAtRows: false,
  pressedElement: null,
  hasRestarted: false,
  respondedAt: null,
  /** `"network"` or `"timeout"` while the server is unavailable. */
  outage: null,
  error: null,
};

const drawnInputs = new Map();

/** Call `draw` only if `inputs` changed, so that tooltips and selected text persist. */
function drawIfChanged(id, inputs, draw) {
  if (drawnInputs.get(id)?.every((input, index) => input === inputs[index])) return;
  // Replacing the element under a pressed pointer would lose the click. Its release retries.
  if (getElement(id).contains(session.pressedElement)) return;
  drawnInputs.set(id, inputs);
  draw();
}

/** Return the sequence of the snapshot of `group` at which the page is paused, if it is. */
function getPausedSequence(group) {
  if (!session.isPaused) return undefined;
  const { status, groups } = session.shown;
  return [status.snapshot, ...groups].find((snapshot) => snapshot?.group === group)?.sequence;
}

/** Fetch the status, with the snapshot of `group`. It is null if the group has none. */
async function fetchStatus(group) {
  let status;
  try {
    status = await callApi("status", { group, sequence: getPausedSequence(group) });
  } catch (error) {
    if (error.status !== 404) throw error;
    status = { ...(await callApi("status")), snapshot: null };
    if (session.isPaused && status.started_at === session.status.started_at) throw error;
  }
  if (session.status && status.started_at !== session.status.started_at) {
    cachedResponses.clear();
    Object.assign(session, { hasRestarted: true, isPaused: false });
  }
  Object.assign(session, { status, respondedAt: new Date().toISOString() });
  if (!session.isPaused) return status;
  const { status: pausedStatus, view: shownView } = session.shown;
  return group === shownView.group ? pausedStatus : { ...pausedStatus, snapshot: status.snapshot };
}

/** Fetch the table's page, after correcting a sort key or an offset that the snapshot lacks. */
async function fetchPage(selection, sequence) {
  const { group, listing, search, sort, order, offset } = selection;
  const query = { group, listing, search, sort, order, offset, limit: PAGE_SIZE };
  const queryKey = JSON.stringify(query);
  const { shown, isPointingAtRows } = session;
  if (isPointingAtRows && shown?.page?.queryKey === queryKey) return shown.page;
  try {
    const page = await fetchCached("page", null, "rules", { ...query, sequence });
    if (!offset || page.rules.length) return Object.assign(page, { queryKey });
    selection.offset = Math.max(0, Math.ceil(page.matches / PAGE_SIZE) - 1) * PAGE_SIZE;
  } catch (error) {
    if (error.status !== 400) throw error;
    if (sort === "rank") return { error: error.message };
    Object.assign(selection, { sort: "rank", order: undefined });
  }
  return fetchPage(selection, sequence);
}

/** Load everything that `requested` shows, except the slower history and graph. */
async function loadView(requested, mustPoll) {
  const { shown } = session;
  const hasSameGroup = shown && shown.view.group === requested.group;
  const status = hasSameGroup && !mustPoll ? shown.status : await fetchStatus(requested.group);
  const { snapshot } = status;
  const selection = { ...requested, group: requested.group ?? snapshot?.group };
  if (snapshot && snapshot.next_steps === undefined) {
    selection.listing = "rules";
    if (selection.rule?.listing === "next_steps") selection.rule = null;
  }
  const position = { group: selection.group, sequence: snapshot?.sequence };
  const fetchList = (name, query) =>
    snapshot?.[name] === undefined
      ? null
      : fetchCached(name, null, name, { ...position, ...query });
  const groupsVersion = [status.groups, Math.floor(status.seconds / GROUPS_REFRESH_INTERVAL_S)];
  const [page, findings, funnels, flow, incidents, { alerts }, groups] = await Promise.all([
    snapshot && fetchPage(selection, snapshot.sequence),
    fetchList("findings"),
    fetchList("funnels"),
    fetchList("paths", { start: selection.start ?? (hasSameGroup ? shown.flow?.start : null) }),
    session.isPaused
      ? shown.incidents
      : fetchCached("incidents", [status.revision, position], "incidents"),
    fetchCached("alerts", status.alerts, "alerts", { limit: MAX_ALERTS }),
    status.groups ? fetchCached("groups", groupsVersion, "groups") : null,
  ]);
  const isGroupMissing = selection.group !== undefined && status.groups > 0 && !snapshot;
  const data = { status, position, page, findings, funnels, flow, incidents, alerts };
  Object.assign(data, { view: selection, groups: groups?.groups ?? [], isGroupMissing });
  return { ...data, rule: snapshot && (selection.rule ?? chooseDefaultRule(data)) };
}

/** Until the user opens a rule, show the first incident's, or else a stable rule of the table. */
function chooseDefaultRule({ view: { group, listing }, incidents, page }) {
  const incident = incidents.incidents.find(
    (entry) => entry.group === group && hasBothSides(entry),
  );
  const rule = incident ?? session.shown?.rule ?? page.rules?.[0];
  if (!rule) return null;
  const { antecedent, consequent } = rule;
  return { antecedent, consequent, listing: incident ? "rules" : (rule.listing ?? listing) };
}

function drawView({ view, status, groups, page, findings, funnels, flow, incidents, rule }) {
  drawHeader(status, groups, view);
  drawHint(status);
  drawIfChanged("tiles", [status], () => drawTiles(status));
  drawIfChanged("incidents", [incidents, status.state], () =>
    drawBreaks(incidents, status, actions),
  );
  drawIfChanged("changes", [incidents, status.state], () =>
    drawChanges(incidents, status, actions),
  );
  drawIfChanged("findings", [findings], () => drawFindings(findings, status.snapshot, actions));
  drawIfChanged("funnels", [funnels], () => drawFunnels(funnels));
  drawIfChanged("rules", [page ?? status], () => drawTable(page, status, view, actions));
  drawIfChanged("flow", [flow, innerWidth], () => drawFlow(flow, actions));
  markOpenRow(rule, view.listing);
  getElement("held").hidden = !(page?.sequence < status.snapshot?.sequence);
  getElement("listings").hidden = status.snapshot?.next_steps === undefined;
  markPressedButton(getElement("listings"), view.listing);
  markPressedButton(getElement("measures"), view.measure);
  // The slower figures must never stand under another rule's or group's label.
  drawIfChanged("open-rule", [JSON.stringify([view.group, rule])], () => {
    drawnInputs.delete("history");
    drawnInputs.delete("comparison");
    clearHistory(rule, renderEmptyState("Loading…", ""));
  });
  drawIfChanged("graph-card", [view.group], () => {
    drawnInputs.delete("graph");
    replaceContent(getElement("graph"));
  });
}

async function updateHistory({ view, position, rule, alerts, groups }) {
  const history = rule && (await fetchCached("history", null, "history", { ...position, ...rule }));
  drawIfChanged("history", [history, alerts, view.measure], () =>
    drawHistory(history, alerts, rule, view),
  );
  // The comparison is of each group's latest snapshot, so a paused page does not request it.
  if (!history || groups.length < 2 || session.isPaused) return;
  const comparison = await fetchCached("comparison", position, "comparison", rule);
  drawIfChanged("comparison", [comparison], () => drawComparison(comparison.groups, view, actions));
}

async function updateGraph({ view: { listing, search }, position, page, rule }) {
  const query = { ...position, listing, search, sort: "length", limit: GRAPH_CANDIDATE_COUNT };
  const shortest = page?.rules && (await fetchCached("graph", null, "rules", query));
  drawIfChanged("graph", [shortest, innerWidth], () =>
    drawGraph(shortest?.rules ?? [], listing, actions),
  );
  markOpenEdge(rule);
}

async function updatePage(mustPoll) {
  const requested = view;
  try {
    const wasPaused = session.isPaused;
    const loaded = await loadView(requested, mustPoll);
    if (session.isPaused && !wasPaused) return; // These data are newer than the pause.
    if (view === requested) view = loaded.view;
    Object.assign(session, { shown: loaded, outage: null, error: null });
    drawView(loaded);
    drawHealth(session);
    await Promise.all([updateHistory(loaded), updateGraph(loaded)]);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const isOutage = typeof error.status === "string";
    Object.assign(
      session,
      isOutage ? { outage: error.status } : { outage: null, error: error.message },
    );
    // Revert the controls, so that they describe the figures on the screen.
    if (session.shown) restoreShownView();
    drawHealth(session);
  }
}

function restoreShownView() {
  view = session.shown.view;
  writeViewToUrl(view);
  getElement("search").value = view.search;
  getElement("group").value = view.group;
  getElement("start").value = session.shown.flow?.start;
}

const queue = { isRunning: false, isPending: false, mustPoll: false };

/** Run one update at a time. Calls during an update are coalesced into one more. */
async function requestUpdate({ mustPoll = false } = {}) {
  Object.assign(queue, { isPending: true, mustPoll: queue.mustPoll || mustPoll });
  if (queue.isRunning) return;
  queue.isRunning = document.body.ariaBusy = true;
  while (queue.isPending) {
    const { mustPoll } = queue;
    Object.assign(queue, { isPending: false, mustPoll: false });
    await updatePage(mustPoll).catch(reportError);
  }
  queue.isRunning = document.body.ariaBusy = false;
}
