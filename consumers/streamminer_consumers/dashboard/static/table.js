// The table of rules.

const PAGE_SIZE = 50;

const COLUMN_DEFINITIONS = {
  length: "the number of items",
  count: "the number of transactions with the whole rule",
  support: "the share of all transactions that have the whole rule",
  confidence: "the share of transactions with the left side that also have the right side",
  lift: "confidence, divided by the share of all transactions that have the right side",
};

/** Lengths and p-values sort ascending first, and other measures descending. */
const getDefaultOrder = (column) =>
  column === "length" || column.endsWith("p_value") ? "asc" : "desc";

function drawTable(page, status, view, actions) {
  const [table, rules] = [getElement("rules"), page?.rules ?? []];
  table.hidden = !rules.length;
  replaceContent(getElement("rules-empty"), !rules.length && renderNoRules(page, status));
  if (rules.length)
    replaceContent(table.tHead, renderHeadings(page.columns, status, view, actions));
  const renderRow = (rule) =>
    createHtml(
      "tr",
      {
        ...getButtonAttributes(getRuleKey(rule), () => actions.openRule(rule, view.listing)),
        tabindex: -1,
      },
      createHtml("td", {}, renderRule(rule, view.listing)),
      page.columns.map((column) => renderMeasureCell(column, rule[column])),
    );
  replaceContent(table.tBodies[0], rules.map(renderRow));
  drawRange(page, view);
}

/** Highlight the row of `rule`, and make it the rows' one tab stop (a roving tabindex). */
function markOpenRow(rule, listing) {
  const rows = [...getElement("rules").tBodies[0].rows];
  const key = rule?.listing === listing && getRuleKey(rule);
  const openRow = rows.find((row) => row.dataset.key === key);
  for (const row of rows) {
    row.ariaCurrent = row === openRow ? "true" : null;
    row.tabIndex = row === (openRow ?? rows[0]) ? 0 : -1;
  }
}

function renderHeadings(columns, status, view, actions) {
  // The published order is by a measure, except that a search puts its best matches first.
  const rankedBy = view.search ? null : view.listing === "rules" ? status.rank_by : "lift";
  const sort = view.sort === "rank" ? rankedBy : view.sort;
  const order = sort && ((view.sort !== "rank" && view.order) || getDefaultOrder(sort));
  const renderHeading = (column) => {
    const nextOrder = column !== sort ? getDefaultOrder(column) : order === "asc" ? "desc" : "asc";
    const attributes = {
      "data-key": column,
      title: `Sort by ${COLUMN_DEFINITIONS[column] ?? column}`,
      onclick: () => actions.sortBy(column, nextOrder),
    };
    const button = createHtml(
      "button",
      attributes,
      column === "length" ? "Rule" : capitalize(column),
    );
    const direction = column === sort && `${order}ending`;
    return createHtml("th", { scope: "col", class: column, "aria-sort": direction }, button);
  };
  return createHtml("tr", {}, ["length", ...columns].map(renderHeading));
}

const renderMeasureCell = (column, value) =>
  createHtml(
    "td",
    { class: column },
    column === "confidence" && renderBar(value),
    formatMeasure(column, value),
  );

function drawRange(page, { offset, search }) {
  const last = offset + (page?.rules?.length ?? 0);
  const total = page?.total !== undefined && formatCount(page.total, "rule");
  const range = joinFacts(
    last > offset &&
      `${formatInteger(offset + 1)}–${formatInteger(last)} of ${formatInteger(page.matches)}`,
    page?.embedded < page?.total
      ? `This report has ${formatInteger(page.embedded)} of ${total}: the top-ranked and the shortest`
      : search && total && `${total} in all`,
  );
  setText(getElement("range"), range);
  getElement("previous").disabled = offset === 0;
  getElement("next").disabled = !(last < page?.matches);
  getElement("export").disabled = !page?.matches;
}

function renderNoRules(page, status) {
  if (page?.error) return renderEmptyState("Invalid search", page.error);
  if (!page && isRunning(status)) {
    const progress = `${formatCount(status.transactions, "transaction")} so far.`;
    const sessions = status.open_sessions ? " A session is mined once it closes." : "";
    return renderEmptyState("Waiting for a snapshot", progress + sessions);
  }
  if (!page) return renderEmptyState("No snapshot", "The stream ended before one was published.");
  if (page.total) return renderEmptyState("No rule matches", "Separate items with commas.");
  if (!status.snapshot.transactions) return renderEmptyState("No rules", "The window is empty.");
  if (status.rules === "none") return renderEmptyState("No rules", "They are off: --rules none.");
  const hint = "None passes the thresholds. Try --min-support auto, or a lower --min-confidence.";
  return renderEmptyState("No rules", hint);
}

/** Move the focus between rows with the arrow keys, Home and End. */
function handleRowKeydown(event) {
  const row = event.target.closest("tr");
  const target = {
    ArrowDown: row.nextElementSibling ?? row,
    ArrowUp: row.previousElementSibling ?? row,
    Home: event.currentTarget.firstElementChild,
    End: event.currentTarget.lastElementChild,
  }[event.key];
  if (!target) return;
  event.preventDefault();
  target.focus();
}
