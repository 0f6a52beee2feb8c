"""The peer of a whole replay: `python -m tests.benchmarks.duckdb_script LOG WINDOW`.

DuckDB reads the JSON clicks and makes the sessions, and pyfim mines each window. The thresholds are
the defaults of `replay`.
"""

import json
import math
import sys

import duckdb

from tests.benchmarks import peer

SESSIONS_QUERY = """
with clicks as (
    select *, time - lag(time) over (partition by visitor order by time) as gap
    from read_ndjson($log, columns = {visitor: 'bigint', time: 'timestamp', page: 'varchar'})
), numbered as (
    select *, count(*) filter (gap >= interval 30 minute)
        over (partition by visitor order by time) as session
    from clicks
)
select list(distinct page) as pages
from numbered
group by visitor, session
order by max(time), visitor::varchar
"""


def mine_log(log, window_size):
    sessions = [pages for (pages,) in duckdb.execute(SESSIONS_QUERY, {"log": log}).fetchall()]
    algorithm, every = peer.ALGORITHMS[0], window_size // 20
    for seen in [*range(every, len(sessions), every), len(sessions)]:
        window = sessions[max(seen - window_size, 0) : seen]
        min_count = max(math.ceil(len(window) / 100), 5)
        sets = algorithm(window, target="c", supp=-min_count)
        itemsets = [{"items": items, "count": count} for items, count in sets]
        rules = peer.mine_rules(algorithm, window, min_count, "acl")
        print(json.dumps({"seen": seen, "itemsets": itemsets, "rules": rules}))


if __name__ == "__main__":
    mine_log(sys.argv[1], int(sys.argv[2]))
