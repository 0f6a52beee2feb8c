// The graph of rules: items are nodes, and a rule with more than two items is a junction dot.

const GRAPH_CANDIDATE_COUNT = 300;
const ARROWHEAD_LENGTH = 8;

function drawGraph(rules, listing, actions) {
  const frame = getElement("graph");
  const [width, height] = [frame.clientWidth, frame.clientHeight];
  const selected = selectGraphRules(rules, Math.min(24, Math.round((width * height) / 15_000)));
  if (!selected.length) {
    return replaceContent(
      frame,
      renderEmptyState("Nothing to draw", "The graph follows the table."),
    );
  }
  const allItems = selected.flatMap((rule) => [...rule.antecedent, ...rule.consequent]);
  const labels = abbreviateNames(allItems, width < 500 ? 20 : 26);
  const nodes = new Map();
  const getNode = (id, item) => {
    const label = labels.get(item);
    const size =
      label === undefined ? { rx: 4, ry: 4 } : { rx: measureTextWidth(label) / 2 + 10, ry: 12 };
    if (!nodes.has(id)) nodes.set(id, { id, item, label, ...size });
    return nodes.get(id);
  };
  const linksByRule = selected.map((rule) => {
    const [sources, targets] = [rule.antecedent, rule.consequent].map((side) =>
      side.map((item) => getNode(`item ${item}`, item)),
    );
    if (countItems(rule) === 2) return [[sources[0], targets[0]]];
    const junction = getNode(getRuleKey(rule));
    return [...sources.map((node) => [node, junction]), ...targets.map((node) => [junction, node])];
  });
  layOutGraph([...nodes.values()], linksByRule.flat(), width, height);
  const edges = selected.map((rule, index) =>
    renderEdge(rule, linksByRule[index], listing, actions),
  );
  const itemNodes = [...nodes.values()].filter((node) => node.label !== undefined);
  const boxes = itemNodes.map((node) => renderNode(node, actions));
  replaceContent(frame, createSvg("svg", { width, height }, edges, boxes));
}

/** Select, in order, the rules that add information, up to `maxItems` items. */
function selectGraphRules(rules, maxItems) {
  const [items, linkedPairs, selected] = [new Set(), new Set(), []];
  for (const rule of rules) {
    const ruleItems = new Set([...rule.antecedent, ...rule.consequent]);
    const newItems = ruleItems.difference(items);
    if (items.size + newItems.size > maxItems || selected.length >= maxItems * 1.2) continue;
    const pairs = rule.antecedent.flatMap((a) =>
      rule.consequent.map((b) => JSON.stringify([a, b])),
    );
    const isInformative =
      countItems(rule) === 2
        ? ruleItems.size === 2
        : newItems.size > 0 && !pairs.some((pair) => linkedPairs.has(pair));
    if (!isInformative) continue;
    for (const item of newItems) items.add(item);
    for (const pair of pairs) linkedPairs.add(pair);
    selected.push(rule);
  }
  return selected;
}

/** Render a link along its own x axis, shifted sideways so that a reverse link stays visible. */
function renderLink([source, target], thickness) {
  const [dx, dy] = [target.x - source.x, target.y - source.y];
  const isToJunction = target.label === undefined;
  const shift = isToJunction || source.label === undefined ? 0 : 5;
  const distance = Math.hypot(dx, dy) || 1;
  const [unitX, unitY] = [dx / distance, dy / distance];
  // The distance along the shifted line from the centre of `node` to its border.
  const measureToBorder = ({ rx, ry }, sign) =>
    Math.min(
      (rx + sign * Math.sign(unitX) * unitY * shift) / Math.abs(unitX),
      (ry - sign * Math.sign(unitY) * unitX * shift) / Math.abs(unitY),
    );
  const tip = distance - measureToBorder(target, -1);
  const base = isToJunction ? distance : tip - ARROWHEAD_LENGTH;
  const d = `M${Math.min(measureToBorder(source, 1) - 3, base)},${shift}H${base + 1}`;
  const head = isToJunction
    ? createSvg("circle", { class: "head", cx: distance, r: 4 })
    : createSvg("path", {
        class: "head",
        d: `M${base},${shift - 4}L${tip},${shift}L${base},${shift + 4}Z`,
      });
  return createSvg(
    "g",
    { transform: `matrix(${[unitX, unitY, -unitY, unitX, source.x, source.y]})` },
    createSvg("path", { class: "hit-area", d }),
    createSvg("path", { class: "shaft", d, "stroke-width": thickness }),
    head,
  );
}

function renderEdge(rule, links, listing, actions) {
  const measures = `confidence ${formatPercent(rule.confidence)}, lift ${formatDecimal(rule.lift)}`;
  const button = getButtonAttributes(getRuleKey(rule), () => actions.openRule(rule, listing));
  return createSvg(
    "g",
    { ...button, class: "edge", role: "button" },
    createSvg("title", {}, `${formatRule(rule)}: ${measures}`),
    links.map((link) => renderLink(link, 0.6 + 2.6 * rule.confidence ** 2)),
  );
}

function markOpenEdge(rule) {
  for (const edge of getElement("graph").querySelectorAll(".edge")) {
    edge.ariaCurrent = rule && edge.dataset.key === getRuleKey(rule) ? "true" : null;
  }
}

const renderNode = ({ id, item, label, x, y, rx, ry }, actions) =>
  createSvg(
    "g",
    {
      ...getButtonAttributes(id, () => actions.searchFor(quoteItem(item))),
      class: "node",
      role: "button",
    },
    createSvg("title", {}, `Search for ${escapeControls(item)}`),
    createSvg("rect", { x: x - rx, y: y - ry, width: 2 * rx, height: 2 * ry, rx: 7 }),
    createSvg("text", { x, y: y + 4, "text-anchor": "middle" }, label),
  );
