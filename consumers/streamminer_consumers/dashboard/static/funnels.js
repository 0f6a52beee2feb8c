// The funnels: counts, conversion and drop-off at each step, overall and by segment.

function drawFunnels(response) {
  getElement("funnels-card").hidden = !response;
  if (response) replaceContent(getElement("funnels"), response.funnels.map(renderFunnel));
}

function renderFunnel({ steps, counts, segments }, funnelIndex) {
  const dropRates = counts.map((count, index) => 1 - count / counts[index - 1] || 0);
  const maxDropRate = Math.max(...dropRates);
  const renderStep = (step, index) => {
    const [count, previous] = [counts[index], counts[index - 1]];
    const isLargest = steps.length > 2 && maxDropRate > 0 && dropRates[index] === maxDropRate;
    const dropOff = `${formatInteger(previous - count)} drop off (${formatPercent(dropRates[index])})`;
    return createHtml(
      "li",
      {},
      createSpan("name", renderChips([step])),
      index > 0 && createSpan(`drop-off ${isLargest ? "largest" : ""}`, dropOff),
      createHtml("strong", {}, formatInteger(count)),
      renderBar(count / counts[0], previous / counts[0]),
    );
  };
  const conversion = formatPercent(counts.at(-1) / counts[0]);
  const renderTableOfSegments = () => renderFunnelSegments(steps, segments);
  return createDiv(
    "funnel",
    createDiv("conversion", createHtml("strong", {}, conversion), " reach the last step"),
    createHtml("ol", {}, steps.map(renderStep)),
    segments?.length > 0 &&
      renderDetails(
        `funnel ${funnelIndex}`,
        "By segment",
        renderTableOfSegments,
        segments.length <= 6,
      ),
  );
}

/** Tabulate each segment's entries, its rate from each step to the next, and its conversion. */
function renderFunnelSegments(steps, segments) {
  const labels = abbreviateNames(steps, 14);
  const headings = steps
    .slice(1)
    .map((step) => createHtml("bdi", { title: escapeControls(step) }, `→ ${labels.get(step)}`));
  const rows = segments.map(({ field, value, counts }) => [
    renderChips([`${field}=${value}`]),
    formatInteger(counts[0]),
    ...counts.slice(1).map((count, index) => formatPercent(count / counts[index])),
    createHtml("strong", {}, formatPercent(counts.at(-1) / counts[0])),
  ]);
  const table = renderTable(["Segment", "Start", ...headings, "Overall"], rows);
  return createHtml(
    "div",
    { class: "scroller", tabindex: 0, "data-key": `segments ${steps}` },
    table,
  );
}
