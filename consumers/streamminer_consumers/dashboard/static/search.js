// Searching and sorting the rules embedded in a report. It mirrors search.py and table.py.

const SEARCH_TOKEN =
  /(?<arrow>->|→)|(?<minus>-(?=[^\s,]))?(?:"(?<quoted>(?:[^"]|"")*)"?|(?<plain>(?!\s)(?:(?!->|→|\s-[^\s,]|\s")[^,])+))/g;

/** Return the search term that matches exactly `item`. */
const quoteItem = (item) => `"${item.replaceAll('"', '""')}"`;

function parseSearch(search) {
  const tokens = [...search.matchAll(SEARCH_TOKEN)].map((match) => match.groups);
  let sides = tokens.some((token) => token.arrow) ? ["antecedent"] : ["antecedent", "consequent"];
  return tokens.flatMap(({ arrow, minus, quoted, plain }) => {
    if (arrow) sides = ["consequent"];
    const text = plain?.trim().toLowerCase() ?? quoted?.replaceAll('""', '"');
    return text ? [{ text, isExact: !plain, isExcluded: Boolean(minus), sides }] : [];
  });
}

const countItems = (rule) => rule.antecedent.length + rule.consequent.length;

/** Return the `rules` that match `search`, by relevance and then by rank. */
function searchRules(rules, search) {
  const terms = parseSearch(search);
  const required = terms.filter((term) => !term.isExcluded);
  const hasItem = (rule, { text, isExact, sides }, mustEqual) =>
    sides
      .flatMap((side) => rule[side])
      .map((item) => (isExact ? item : item.toLowerCase()))
      .some((item) => (isExact || mustEqual ? item === text : item.includes(text)));
  const getRelevance = (rule) =>
    required.every((term) => hasItem(rule, term, true))
      ? Number(countItems(rule) !== required.length)
      : 2;
  return rules
    .filter((rule) => terms.every((term) => hasItem(rule, term, false) !== term.isExcluded))
    .sort((a, b) => getRelevance(a) - getRelevance(b));
}

function sortRules(rules, sort, order) {
  if (sort === "rank") return order === "desc" ? rules.toReversed() : rules;
  const getKey = (rule) => (sort === "length" ? countItems(rule) : (rule[sort] ?? Infinity));
  const sign = (order ? order === "desc" : sort !== "length") ? -1 : 1;
  return rules.toSorted((a, b) => sign * (getKey(a) - getKey(b)) || 0);
}
