// The findings: the strongest distinct associations, in words.

function drawFindings(response, snapshot, actions) {
  getElement("findings-card").hidden = !response;
  if (!response) return;
  const entries = response.findings.map((finding) => renderFinding(finding, snapshot, actions));
  const hint = "No association in this window is stronger than chance explains.";
  const content = entries.length
    ? createHtml("ol", {}, entries)
    : renderEmptyState("No findings", hint);
  replaceContent(getElement("findings"), content);
}

function renderFinding({ items, rule }, { transactions }, actions) {
  const { antecedent, consequent, confidence, lift, count, consequent_count } = rule;
  const isPositive = lift >= 1;
  const otherItems = items.filter((item) => ![...antecedent, ...consequent].includes(item));
  const sentence = [
    createHtml("strong", {}, formatPercent(confidence)),
    " of transactions with ",
    renderChips(antecedent),
    " also have ",
    renderChips(consequent, "consequent"),
  ];
  const context = [
    `against ${formatPercent(consequent_count / transactions)} of all · ${formatCount(count, "transaction")}`,
    otherItems.length > 0 && [" · also with ", renderChips(otherItems)],
  ];
  const strength = [
    createHtml("strong", {}, `${lift ? formatCompact(lift) : 0}×`),
    createSpan("muted", "as likely"),
  ];
  const onclick = () => actions.exploreRule(rule);
  const button = createHtml(
    "button",
    { class: "finding plain", "data-key": getRuleKey(rule), onclick },
    createSpan(`strength ${isPositive ? "raises" : "lowers"}`, strength),
    createSpan("", createSpan("sentence", sentence), createSpan("muted", context)),
  );
  return createHtml("li", {}, button);
}
