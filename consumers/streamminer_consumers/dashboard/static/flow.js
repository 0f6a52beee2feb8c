// The flow diagram: a tree of the paths from one item, with a column for each step.

/** Sizes in pixels. */
const FLOW = { margin: 16, barWidth: 6, gap: 8, minBandHeight: 28, minColumnWidth: 170 };
const MEAN_CHARACTER_WIDTH = 6.2;

function drawFlow(flow, actions) {
  getElement("flow-card").hidden = !flow;
  if (!flow) return;
  const frame = getElement("flow");
  const starts = [...new Set([...flow.starts, flow.start])].filter(isPresent);
  const startLabels = abbreviateNames(starts, 60);
  const options = starts.sort(compareNaturally).map((item) => [item, startLabels.get(item)]);
  setSelectOptions(getElement("start"), options, flow.start);
  getElement("start").parentElement.hidden = !starts.length;
  const { paths, total } = flow;
  const extent = `The ${paths.length} most frequent of ${formatInteger(total)} paths. `;
  setText(getElement("flow-extent"), paths.length < total ? extent : "");
  if (!paths.length) {
    const hint = starts.length ? "None starts from this item." : "";
    return replaceContent(frame, renderEmptyState("No frequent paths", hint));
  }
  const nodes = buildFlowTree(flow);
  const columnCount = Math.max(...nodes.map((node) => node.depth)) + 1;
  const columnWidth = Math.max(
    (frame.clientWidth - 2 * FLOW.margin) / columnCount,
    FLOW.minColumnWidth,
  );
  const height = layOutFlow(nodes[0], 340) + 2 * FLOW.margin;
  for (const node of nodes) node.x = FLOW.margin + node.depth * columnWidth;
  const items = nodes.filter((node) => node.items).map((node) => node.items.at(-1));
  const labels = abbreviateNames(items, Math.floor((columnWidth - 20) / MEAN_CHARACTER_WIDTH));
  const steps = nodes.map((node) => renderFlowNode(node, labels, starts, actions));
  const width = Math.floor(columnCount * columnWidth + 2 * FLOW.margin);
  replaceContent(frame, createSvg("svg", { width, height }, nodes.map(renderRibbons), steps));
}

/**
 * Return the tree's nodes, root first. Each path must follow its prefix. A node without `items`
 * stands for the transactions that take none of its parent's other branches.
 */
function buildFlowTree({ start, start_count, paths }) {
  const root = { items: [start], count: start_count, depth: 0, children: [] };
  const nodes = new Map([[JSON.stringify(root.items), root]]);
  for (const { items, count } of paths) {
    const parent = nodes.get(JSON.stringify(items.slice(0, -1)));
    if (!parent) continue;
    const node = { items, count, parent, depth: parent.depth + 1, children: [] };
    parent.children.push(node);
    nodes.set(JSON.stringify(items), node);
  }
  const exits = [];
  for (const parent of nodes.values()) {
    const count = parent.children.reduce((rest, child) => rest - child.count, parent.count);
    if (!parent.children.length || count <= 0) continue;
    // One transaction can take several branches, so with more than one this is a lower bound.
    const isLowerBound = parent.children.length > 1;
    exits.push({ count, isLowerBound, parent, depth: parent.depth + 1, children: [] });
    parent.children.push(exits.at(-1));
  }
  return [...nodes.values(), ...exits];
}

/** Give each branch a horizontal band, with `root` `rootHeight` tall. Return the total height. */
function layOutFlow(root, rootHeight) {
  const scale = (0.7 * rootHeight) / root.count;
  const sumBandHeights = (nodes) =>
    nodes.reduce((sum, node) => sum + getBandHeight(node) + FLOW.gap, -FLOW.gap);
  const getBandHeight = (node) =>
    Math.max(node.count * scale, FLOW.minBandHeight, sumBandHeights(node.children));
  const positionNode = (node, top) => {
    const bandHeight = getBandHeight(node);
    node.height = Math.max(node.count * scale, 1.5);
    node.y = top + (bandHeight - node.height) / 2;
    let childTop = top + (bandHeight - sumBandHeights(node.children)) / 2;
    for (const child of node.children) {
      positionNode(child, childTop);
      childTop += getBandHeight(child) + FLOW.gap;
    }
  };
  positionNode(root, FLOW.margin);
  return getBandHeight(root);
}

/** Render a node's outgoing ribbons. They overlap if its transactions took several branches. */
function renderRibbons({ x, y, height, children }) {
  const totalHeight = children.reduce((sum, child) => sum + child.height, 0);
  let heightAbove = 0;
  return children.map((child) => {
    const compression = Math.min((height - child.height) / (totalHeight - child.height) || 0, 1);
    const [left, top] = [x + FLOW.barWidth, y + heightAbove * compression];
    const middle = (left + child.x) / 2;
    const [bottom, childBottom] = [top + child.height, child.y + child.height];
    heightAbove += child.height;
    const d =
      `M${left},${top}C${middle},${top} ${middle},${child.y} ${child.x},${child.y}` +
      `V${childBottom}C${middle},${childBottom} ${middle},${bottom} ${left},${bottom}Z`;
    return createSvg("path", { class: child.items ? "ribbon" : "ribbon exit", d });
  });
}

function renderFlowNode(
  { items, count, parent, isLowerBound, x, y, height },
  labels,
  starts,
  actions,
) {
  const item = items?.at(-1);
  const figures = joinFacts(
    `${isLowerBound ? "≥ " : ""}${formatInteger(count)}`,
    parent && formatPercent(count / parent.count),
  );
  const canStart = parent && starts.includes(item);
  const button = canStart && {
    ...getButtonAttributes(JSON.stringify(items), () => actions.startPathsFrom(item)),
    role: "button",
  };
  const title = items ? escapeControls(items.join(" › ")) : "Left, or went to a page not shown";
  const [textX, middle] = [x + FLOW.barWidth + 5, y + height / 2];
  return createSvg(
    "g",
    { ...button, class: items ? "step" : "step exit" },
    createSvg("title", {}, `${title}: ${figures}`),
    createSvg("rect", { x, y, width: FLOW.barWidth, height, rx: 1.5 }),
    createSvg("text", { x: textX, y: middle - 3 }, items ? labels.get(item) : "exit or other"),
    createSvg("text", { x: textX, y: middle + 11, class: "figures" }, figures),
  );
}
