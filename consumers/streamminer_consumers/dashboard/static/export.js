// Exporting rules as CSV files and as clipboard text.

/** Return the cells of `rule`. Text is escaped against formulas as by `to_csv` in Python. */
function getExportCells(rule, columns) {
  const escapeFormulas = (text) =>
    text
      .replace(/^(\s*[=+\-@＝＋－＠]|[\t\r\n])/, "'$1")
      .replace(/([;\t\r\n])(\s*[=+\-@])/g, "$1'$2");
  const sides = [rule.antecedent, rule.consequent].map((items) => escapeFormulas(items.join(", ")));
  return [...sides, ...columns.map((column) => `${rule[column] ?? "inf"}`)];
}

/** Format `rules` as a header and one line for each, with cells joined by `delimiter`. */
function formatDelimited(rules, columns, delimiter) {
  const quoteCell = (cell) =>
    cell.includes(delimiter) || /["\r\n]/.test(cell) ? quoteItem(cell) : cell;
  const rows = rules.map((rule) => getExportCells(rule, columns));
  return [["antecedent", "consequent", ...columns], ...rows]
    .map((cells) => `${cells.map(quoteCell).join(delimiter)}\n`)
    .join("");
}

/** Download every rule that matches `query`, not only the displayed page. */
async function downloadRules(query) {
  let href = `api/rules.csv?${encodeParameters(query)}`;
  if (report) {
    const { rules, columns } = await callApi("rules", { ...query, limit: Infinity });
    const csv = formatDelimited(rules, columns, ",");
    href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
  }
  createHtml("a", { href, download: "rules.csv" }).click();
}

/** If the selection spans several rows of `page`, copy them as tab-separated lines. */
function copySelectedRows(event, page) {
  const [table, selection] = [getElement("rules"), getSelection()];
  if (!page?.rules || !table.contains(selection.anchorNode)) return;
  const rows = table.tBodies[0].rows;
  const rules = page.rules.filter((_, index) => selection.containsNode(rows[index], true));
  if (rules.length < 2) return;
  event.clipboardData.setData("text/plain", formatDelimited(rules, page.columns, "\t"));
  event.preventDefault();
}
