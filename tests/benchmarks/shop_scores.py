"""Scoring alerts against the faults of `shop_clicks`.

Only an incident's first line counts, and only if its `severity` is `break` or absent. It is a true
positive if its `time` is during a fault or up to 30 minutes after. It detects the fault if its rule
contains one of the fault's pages, and localises it if its `segment` equals the fault's.
"""

import sys
from bisect import bisect
from datetime import datetime
from statistics import median


def score_alerts(faults, alerts):
    """Return one result for each fault, and the false incidents."""
    incidents = {}
    for alert in alerts:
        if alert["kind"] != "resolved" and alert.get("severity", "break") == "break":
            if alert["time"] is None:
                sys.exit(f"incident {alert['incident']} has time=null")
            timestamp = datetime.fromisoformat(alert["time"]).timestamp()
            incidents.setdefault(alert["incident"], {**alert, "timestamp": timestamp})
    results, unmatched = [], list(incidents.values())
    for fault in faults:
        during = [a for a in unmatched if fault["start"] < a["timestamp"] <= fault["end"] + 1800]
        unmatched = [a for a in unmatched if a not in during]
        pages = {fault.get("from"), fault.get("to")} - {None}
        matches = [a for a in during if not pages or pages & {*a["antecedent"], *a["consequent"]}]
        result = {
            "fault": fault,
            "incident_count": len(during),
            "detected": bool(matches),
            "localised": False,
        }
        if matches:
            result["delay_minutes"] = (matches[0]["timestamp"] - fault["start"]) / 60
            result["lost_clicks"] = bisect(fault["lost"], matches[0]["timestamp"])
            result["localised"] = (matches[0].get("segment") or {}) == fault["segment"]
        results.append(result)
    return results, unmatched


def compute_median_loss(results):
    """Return the median number of clicks that a broken step lost before its alert."""
    return median(
        [r["lost_clicks"] for r in results if r["detected"] and "from" in r["fault"]]
        or [float("inf")]
    )
