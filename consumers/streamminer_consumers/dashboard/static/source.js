// Data sources: functions from an API endpoint's name and parameters to its response.

/** The server rejects longer request lines. */
const MAX_QUERY_LENGTH = 65_000;
const REQUEST_TIMEOUT_MS = 8_000;

/** A failed request. `status` is the HTTP status, `"timeout"` or `"network"`. */
class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Encode `parameters` as a query string. A list repeats its key, and null is omitted. */
function encodeParameters(parameters) {
  const pairs = Object.entries(parameters).flatMap(([key, values]) =>
    [values].flat().map((value) => [key, value]),
  );
  return `${new URLSearchParams(pairs.filter(([, value]) => value != null))}`;
}

async function fetchFromServer(name, parameters = {}) {
  const query = encodeParameters(parameters);
  if (query.length > MAX_QUERY_LENGTH) return null;
  let response, body;
  try {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    response = await fetch(`api/${name}?${query}`, { signal });
    body = await response.json();
  } catch (error) {
    throw new RequestError(error.message, error.name === "TimeoutError" ? "timeout" : "network");
  }
  if (!response.ok) throw new RequestError(body.error, response.status);
  return body;
}

/** Return a source that emulates the server from the data embedded in `report`. */
function createReportSource(report) {
  const getWindow = (group) => {
    const match = report.windows.find(({ snapshot }) =>
      [snapshot.group, undefined].includes(group),
    );
    if (!match && report.windows.length) throw new RequestError("the report omits this group", 404);
    return match;
  };
  const findHistory = ({ axis, ...listings }, { listing, ...rule }) => {
    const key = getRuleKey(rule);
    const series = listings[listing]?.histories.find((history) => getRuleKey(history) === key);
    return series ? { ...axis, ...series } : null;
  };
  const endpoints = {
    status: ({ group }) => ({ ...report.status, snapshot: getWindow(group)?.snapshot ?? null }),
    groups: () => ({ groups: report.groups }),
    alerts: () => ({ alerts: report.alerts }),
    incidents: () => report.incidents,
    findings: ({ group }) => getWindow(group).findings,
    funnels: ({ group }) => getWindow(group).funnels,
    history: (query) => findHistory(getWindow(query.group), query),
    comparison: (query) => ({
      groups: report.windows.flatMap((window) => {
        const history = findHistory(window, query);
        const measures = MEASURES.map((name) => [name, history?.[name].at(-1)]);
        return history ? [{ ...window.snapshot, ...Object.fromEntries(measures) }] : [];
      }),
    }),
    rules({ group, listing, search, sort, order, offset = 0, limit }) {
      const { total, columns, rules } = getWindow(group)[listing];
      const matches = sortRules(searchRules(rules, search), sort, order);
      const page = matches.slice(offset, offset + limit);
      return { total, columns, embedded: rules.length, matches: matches.length, rules: page };
    },
    paths({ group, start }) {
      const { flows } = getWindow(group);
      const empty = { starts: flows[0]?.starts ?? [], start, total: 0, paths: [] };
      return flows.find((flow) => flow.start === (start ?? flow.start)) ?? empty;
    },
  };
  return async (name, parameters = {}) => endpoints[name](parameters);
}

/** The embedded data if this page is a report, and otherwise null. */
const report = JSON.parse(getElement("report").textContent);
const callApi = report ? createReportSource(report) : fetchFromServer;

const cachedResponses = new Map();

/** Call the API, unless `slot` caches the response to this query at this `version` of the data. */
async function fetchCached(slot, version, name, parameters) {
  const key = JSON.stringify([version, name, parameters]);
  if (cachedResponses.get(slot)?.key !== key) {
    cachedResponses.set(slot, { key, response: await callApi(name, parameters) });
  }
  return cachedResponses.get(slot).response;
}
