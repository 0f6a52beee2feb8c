// Force-directed layout. A node is a box with a centre `x`, `y` and half sizes `rx`, `ry`.

const LAYOUT_ROUND_COUNT = 200;

/** The previous layout, used as the initial positions so that the graph is stable. */
let graphLayout = { signature: null, positions: new Map() };

/** Position `nodes`: links attract, nodes repel, and gravity pulls to the centre. */
function layOutGraph(nodes, links, width, height) {
  const linkIds = links.map((pair) => pair.map((node) => node.id).join()).sort();
  const signature = JSON.stringify([width, height, linkIds]);
  const knownCount = nodes.filter((node) => graphLayout.positions.has(node.id)).length;
  nodes.forEach((node, index) => {
    const [angle, radius] = [index * 0.7, 0.15 + (0.25 * index) / nodes.length];
    const spiral = {
      x: width * (0.5 + radius * Math.cos(angle)),
      y: height * (0.5 + radius * Math.sin(angle)),
    };
    Object.assign(node, graphLayout.positions.get(node.id) ?? spiral);
  });
  if (signature === graphLayout.signature) return;

  const pairs = nodes.flatMap((a, index) => nodes.slice(0, index).map((b) => ({ a, b })));
  const spacing = Math.min(110, 0.62 * Math.sqrt((width * height) / nodes.length));
  const repulsion = spacing ** 3;
  const initialStep = knownCount > nodes.length * 0.7 ? 6 : 40;
  for (let round = 0; round < LAYOUT_ROUND_COUNT; round++) {
    for (const node of nodes) {
      node.forceX = ((width / 2 - node.x) * 330) / width;
      node.forceY = ((height / 2 - node.y) * 330) / height;
    }
    for (const { a, b } of pairs) applyForce(a, b, repulsion / getSquaredDistance(a, b));
    for (const [a, b] of links) {
      const restLength = getBorderDistance(a, b) + getBorderDistance(b, a) + spacing * 0.45;
      applyForce(a, b, 3 * (restLength - Math.sqrt(getSquaredDistance(a, b))));
    }
    const maxStep = initialStep * (1 - round / LAYOUT_ROUND_COUNT);
    for (const node of nodes) {
      const rate = Math.min(0.1, maxStep / Math.hypot(node.forceX, node.forceY));
      node.x += node.forceX * rate;
      node.y += node.forceY * rate;
    }
    for (const { a, b } of pairs) separateNodes(a, b);
    for (const node of nodes) {
      node.x = Math.min(Math.max(node.x, node.rx + 12), width - node.rx - 12);
      node.y = Math.min(Math.max(node.y, node.ry + 10), height - node.ry - 10);
    }
  }
  graphLayout = { signature, positions: new Map(nodes.map(({ id, x, y }) => [id, { x, y }])) };
}

/** The added constant keeps the distance of coincident nodes above zero. */
const getSquaredDistance = (a, b) => (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) + 0.01;

/** Push `a` and `b` apart with `force`, or together if it is negative. */
function applyForce(a, b, force) {
  const forcePerPixel = force / Math.sqrt(getSquaredDistance(a, b));
  const forceX = (a.x - b.x) * forcePerPixel;
  const forceY = (a.y - b.y) * forcePerPixel;
  a.forceX += forceX;
  a.forceY += forceY;
  b.forceX -= forceX;
  b.forceY -= forceY;
}

/** Move `a` and `b` apart vertically if their boxes, with a margin, overlap. */
function separateNodes(a, b) {
  const overlap = a.ry + b.ry + 16 - Math.abs(a.y - b.y);
  if (overlap <= 0 || Math.abs(a.x - b.x) > a.rx + b.rx + 12) return;
  const shift = a.y > b.y ? overlap / 2 : -overlap / 2;
  a.y += shift;
  b.y -= shift;
}

/** Return the distance from the centre of `node` to its border, towards a point. */
function getBorderDistance(node, { x, y }) {
  const dx = Math.abs(x - node.x) || 0.1;
  const dy = Math.abs(y - node.y) || 0.1;
  return Math.sqrt(dx * dx + dy * dy) * Math.min(node.rx / dx, node.ry / dy);
}
