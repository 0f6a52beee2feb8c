// The user's actions, the event listeners, and the page's entry point.

const POLL_INTERVAL_MS = 1000;
/** The time allowed for a released pointer's click event, before a deferred redraw. */
const CLICK_DELAY_MS = 100;

/** Apply `changes` to the view. With `isNavigation`, the Back button undoes them. */
function updateView(changes, isNavigation = false) {
  view = { ...view, ...changes };
  writeViewToUrl(view, isNavigation);
  if (getElement("search").value !== view.search) getElement("search").value = view.search;
  if ("offset" in changes) getElement("table-frame").scrollTop = 0;
  requestUpdate();
}

const scrollToCard = (id) => getElement(id).scrollIntoView({ block: "nearest" });

const actions = {
  sortBy: (sort, order) => updateView({ sort, order, offset: 0 }),
  startPathsFrom: (start) => updateView({ start }, true),
  /** Keep the displayed rule, so that it can be compared between groups. */
  selectGroup: (group) =>
    updateView({ group, offset: 0, rule: session.shown.rule ?? view.rule }, true),
  searchFor(search) {
    updateView({ search, offset: 0 }, true);
    scrollToCard("rules-card");
  },
  openRule({ antecedent, consequent }, listing, group = view.group) {
    const changes = { group, rule: { antecedent, consequent, listing } };
    updateView(group === view.group ? changes : { ...changes, offset: 0 }, true);
    scrollToCard("history");
  },
  /** Open `rule`, and list the rules that contain its items. */
  exploreRule({ antecedent, consequent }) {
    const search = [...antecedent, ...consequent].map(quoteItem).join(", ");
    const rule = { antecedent, consequent, listing: "rules" };
    updateView({ ...DEFAULT_VIEW, group: view.group, start: view.start, search, rule }, true);
    scrollToCard("rules-card");
  },
};

const addListener = (id, type, listener) => getElement(id).addEventListener(type, listener);

addListener("search", "input", ({ target }) => updateView({ search: target.value, offset: 0 }));
addListener("group", "change", ({ target }) => actions.selectGroup(target.value));
addListener("start", "change", ({ target }) => actions.startPathsFrom(target.value));
addListener("previous", "click", () =>
  updateView({ offset: Math.max(view.offset - PAGE_SIZE, 0) }),
);
addListener("next", "click", () => updateView({ offset: view.offset + PAGE_SIZE }));
addListener(
  "measures",
  "click",
  ({ target }) => target.value && updateView({ measure: target.value }),
);
addListener("listings", "click", ({ target }) => {
  if (target.value)
    updateView({ listing: target.value, sort: "rank", order: undefined, offset: 0 });
});
addListener("export", "click", () => {
  const {
    position,
    view: { listing, search, sort, order },
  } = session.shown;
  downloadRules({ ...position, listing, search, sort, order });
});
addListener("pause", "click", () => {
  session.isPaused = !session.isPaused && Boolean(session.shown);
  drawHealth(session);
  requestUpdate({ mustPoll: true });
});
addListener("incident-badge", "click", () => {
  if (session.status.open_incidents.breaks) scrollTo(0, 0);
  else scrollToCard("changes-card");
});
addListener("theme", "click", () => {
  const { dataset } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = (dataset.theme ? dataset.theme === "dark" : prefersDark) ? "light" : "dark";
});
addListener("table-frame", "pointerenter", ({ pointerType }) => {
  session.isPointingAtRows = pointerType === "mouse";
});
addListener("table-frame", "pointerleave", () => {
  session.isPointingAtRows = false;
  requestUpdate();
});
getElement("rules").tBodies[0].addEventListener("keydown", handleRowKeydown);
addEventListener("copy", (event) => copySelectedRows(event, session.shown?.page));
addEventListener("resize", () => requestUpdate());
addEventListener("pointerdown", ({ target }) => (session.pressedElement = target));
for (const type of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(type, () => {
    session.pressedElement = null;
    setTimeout(requestUpdate, CLICK_DELAY_MS);
  });
}
addEventListener("popstate", () => updateView(readViewFromUrl()));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  getElement("search").select();
});

/** A hidden tab fetches only the status, which its title shows. */
async function updateHiddenTab() {
  try {
    await fetchStatus(session.shown.view.group);
    session.outage = null;
  } catch (error) {
    if (typeof error.status === "string") session.outage = error.status;
  }
  drawHealth(session);
}

async function pollServer() {
  await (document.hidden && session.shown ? updateHiddenTab() : requestUpdate({ mustPoll: true }));
  if (!report) setTimeout(pollServer, POLL_INTERVAL_MS);
}

getElement("summary").hidden = true;
getElement("app").hidden = false;
getElement("download").hidden = Boolean(report);
getElement("search").value = view.search;
pollServer();
