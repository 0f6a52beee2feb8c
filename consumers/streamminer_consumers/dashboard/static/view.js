// The user's selections, and their encoding in the URL's fragment.

const MEASURES = ["confidence", "lift", "support"];

const DEFAULT_VIEW = {
  group: undefined,
  listing: "rules",
  search: "",
  sort: "rank",
  order: undefined,
  offset: 0,
  /** The rule that the user opened: its `antecedent`, `consequent` and `listing`. */
  rule: null,
  measure: "confidence",
  start: undefined,
};

/** Return the view that the URL describes. An invalid value gets its default. */
function readViewFromUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const getChoice = (name, choices) => choices.find((choice) => choice === parameters.get(name));
  const getListing = (name) => getChoice(name, ["next_steps"]) ?? "rules";
  const [antecedent, consequent] = [parameters.getAll("if"), parameters.getAll("then")];
  const hasRule = antecedent.length > 0 && consequent.length > 0;
  return {
    group: parameters.get("group") ?? undefined,
    listing: getListing("listing"),
    search: parameters.get("search") ?? "",
    sort: parameters.get("sort") ?? "rank",
    order: getChoice("order", ["asc", "desc"]),
    offset: Math.max(parameters.get("offset") | 0, 0),
    rule: hasRule ? { antecedent, consequent, listing: getListing("rule_listing") } : null,
    measure: getChoice("measure", MEASURES) ?? "confidence",
    start: parameters.get("start") ?? undefined,
  };
}

/** Store `view` in the URL. With `isNavigation`, the Back button returns to the previous view. */
function writeViewToUrl({ rule, ...selections }, isNavigation = false) {
  const changed = Object.entries(selections).filter(
    ([name, value]) => value !== DEFAULT_VIEW[name],
  );
  const fragment = encodeParameters({
    ...Object.fromEntries(changed),
    if: rule?.antecedent,
    then: rule?.consequent,
    rule_listing: rule?.listing === "next_steps" ? rule.listing : null,
  });
  if (fragment === location.hash.slice(1)) return;
  const url = Object.assign(new URL(location), { hash: fragment });
  history[isNavigation ? "pushState" : "replaceState"](null, "", url);
}
