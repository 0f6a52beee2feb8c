// The open rule: its history, its measures in words, and its measures in other groups.

/** Show `rule`, and `placeholder` instead of the previous rule's figures. */
function clearHistory(rule, placeholder) {
  replaceContent(getElement("open-rule"), rule && renderRule(rule, rule.listing));
  replaceContent(getElement("history"), placeholder);
  replaceContent(getElement("explanation"));
  replaceContent(getElement("comparison"));
}

function drawHistory(history, alerts, rule, { measure, group }) {
  if (!rule) {
    return clearHistory(rule, renderEmptyState("No rule is open", "Choose one in the table."));
  }
  if (!history) {
    const reason = report ? "This report omits this rule." : "This rule is too long to request.";
    return clearHistory(rule, renderEmptyState("No history", reason));
  }
  const { sequence: xs, published, [measure]: values } = history;
  const isAboutRule = (change) => getRuleKey(change) === getRuleKey(rule);
  const markers = alerts
    .filter((alert) => alert.group === group && [alert, ...alert.related].some(isAboutRule))
    .filter((alert) => alert.sequence >= xs[0] && alert.sequence <= xs.at(-1))
    .map((alert) => ({ x: alert.sequence, className: alert.kind }));
  const bands = findRuns(published, (isPublished) => !isPublished);
  const publishedValues = values.map((value, index) => (published[index] ? value : null));
  const chart = renderChart({
    key: `history ${getRuleKey(rule)}`,
    label: `The rule's ${measure} in each snapshot`,
    xs,
    times: history.end,
    lines: [
      { className: "reference", values },
      { className: "", values: publishedValues, hasArea: true },
    ],
    bands,
    markers,
    maxY: measure === "confidence" ? 1 : undefined,
    formatY: (y) => (measure === "lift" ? formatCompact(y) : `${formatCompact(y * 100)}%`),
    describePoint: (index) => describeHistoryPoint(history, measure, index),
    legend: [bands.length && ["band", "not published"], markers.length && ["marker", "alert"]],
  });
  replaceContent(getElement("history"), chart);
  replaceContent(getElement("explanation"), renderExplanation(history, rule));
}

function describeHistoryPoint(history, measure, index) {
  const [value, time] = [history[measure][index], history.end[index]];
  const facts = [
    value !== null && `${measure} ${formatMeasure(measure, value)}`,
    !history.published[index] && "not published",
    history.limited[index] && "limited",
  ];
  const position = time ? formatTime(time) : `Snapshot ${formatInteger(history.sequence[index])}`;
  return `${position}: ${facts.filter(Boolean).join(", ")}`;
}

/** Explain the three measures with the rule's latest values. */
function renderExplanation(history, { listing }) {
  const [confidence, lift, support] = MEASURES.map((name) => history[name].at(-1));
  if (confidence === null) return "The latest snapshot has no figures for this rule.";
  const verb = listing === "next_steps" ? "go straight on to" : "also have";
  const definitions = [
    [
      "Confidence",
      formatPercent(confidence),
      `of transactions with the left side ${verb} the right.`,
    ],
    [
      "Lift",
      `${formatMeasure("lift", lift)}×`,
      `the ${formatPercent(confidence / lift)} of all transactions that have the right side.`,
    ],
    ["Support", formatPercent(support), "of all transactions have the whole rule."],
  ];
  const entries = definitions.map(([name, value, text]) => [
    createHtml("dt", {}, name),
    createHtml("dd", {}, createHtml("strong", {}, value), ` ${text}`),
  ]);
  return createHtml("dl", {}, entries);
}

/** List the open rule's measures in each of `groups`. */
function drawComparison(groups, { group: selectedGroup }, actions) {
  if (groups.length < 2) return replaceContent(getElement("comparison"));
  const rows = groups.map(({ group, transactions, confidence, lift }) => [
    createHtml(
      "button",
      {
        class: "link",
        "data-key": `group ${group}`,
        "aria-current": group === selectedGroup && "true",
        onclick: () => actions.selectGroup(group),
      },
      formatGroup(group),
    ),
    formatInteger(transactions),
    confidence === null ? "–" : [renderBar(confidence), formatPercent(confidence)],
    lift === null ? "–" : formatMeasure("lift", lift),
  ]);
  const table = renderTable(["Group", "Transactions", "Confidence", "Lift"], rows);
  replaceContent(getElement("comparison"), table);
}
