// DOM construction. Text enters the page only as text nodes.

const getElement = (id) => document.getElementById(id);

const isPresent = (value) => value != null && value !== false;

/** Add `attributes` (`on…` are listeners) and `children`, skipping null and false values. */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

const createHtml = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );

const createDiv = (className, ...children) => createHtml("div", { class: className }, children);

const createSpan = (className, ...children) => createHtml("span", { class: className }, children);

/** Replace the content of `element`. The focus stays on the element with the same `data-key`. */
function replaceContent(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (!key) return;
  const keyed = [...element.querySelectorAll("[data-key]")];
  (keyed.find((child) => child.dataset.key === key) ?? keyed[0])?.focus({ preventScroll: true });
}

/** Set `text` only if it changed, so that a screen reader does not repeat it. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Return attributes that make an element call `onActivate` on a click, Enter or Space. */
function getButtonAttributes(key, onActivate) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    onActivate();
  };
  return { "data-key": key, tabindex: 0, onclick: onActivate, onkeydown };
}

function markPressedButton(group, value) {
  for (const button of group.children) button.ariaPressed = button.value === value;
}

/** Set `options`, pairs of a value and a label. A focused menu may be open, so its labels wait. */
function setSelectOptions(select, options, selectedValue) {
  const isSame = (option, index) =>
    option.value === options[index][0] &&
    (option.textContent === options[index][1] || select === document.activeElement);
  if (select.length !== options.length || ![...select.options].every(isSame)) {
    select.replaceChildren(
      ...options.map(([value, text]) => createHtml("option", { value }, text)),
    );
  }
  select.value = selectedValue;
}

/** Whether each `renderDetails` element that the user toggled is expanded, by key. */
const expandedByKey = new Map();

/** Render a disclosure whose state survives redraws. `renderBody` runs only once it is expanded. */
function renderDetails(key, summary, renderBody, isExpandedByDefault = false) {
  const body = createDiv("details-body");
  const fillBody = () => body.hasChildNodes() || replaceContent(body, renderBody());
  const onclick = () => {
    expandedByKey.set(key, !details.open);
    fillBody();
  };
  const heading = createHtml("summary", { "data-key": key, onclick }, summary);
  const details = createHtml("details", {}, heading, body);
  details.open = expandedByKey.get(key) ?? isExpandedByDefault;
  if (details.open) fillBody();
  return details;
}

const renderEmptyState = (heading, hint) =>
  createDiv("empty", createHtml("strong", {}, heading), hint);

/** Render a bar filled to `fraction`, and hatched from there up to `outerFraction`. */
function renderBar(fraction, outerFraction = 0) {
  const bar = createSpan("bar");
  bar.style.setProperty("--fraction", fraction || 0);
  bar.style.setProperty("--outer-fraction", outerFraction || 0);
  return bar;
}

/** Render a table from a list of headings and a list of rows, each a list of cell contents. */
function renderTable(headings, rows) {
  const renderRow = (tag, cells) =>
    createHtml(
      "tr",
      {},
      cells.map((cell) => createHtml(tag, {}, cell)),
    );
  const body = rows.map((cells) => renderRow("td", cells));
  const head = createHtml("thead", {}, renderRow("th", headings));
  return createHtml("table", { class: "compact" }, head, createHtml("tbody", {}, body));
}

const MAX_CHIPS = 20;
const MAX_CHIP_LENGTH = 120;

/** Render `items` as chips. The separators are real text, so a copied list stays on one line. */
function renderChips(items, className = "", separator = ", ") {
  const chips = items.slice(0, MAX_CHIPS).map((item, index) => {
    const title = item.length > MAX_CHIP_LENGTH && escapeControls(item);
    const label = truncateText(item, MAX_CHIP_LENGTH);
    const chip = createHtml("bdi", { class: `chip ${className}`, title }, label);
    return [index > 0 && createSpan(separator === ", " ? "comma" : "separator", separator), chip];
  });
  const omittedCount = items.length - MAX_CHIPS;
  return [chips, omittedCount > 0 && ` and ${formatInteger(omittedCount)} more`];
}

const renderRule = (rule, listing = "rules") =>
  createSpan(
    "rule",
    renderChips(rule.antecedent, "", listing === "next_steps" ? " › " : ", "),
    createSpan("separator", " → "),
    renderChips(rule.consequent, "consequent"),
  );
