"""Options for running on a cluster."""

from dataclasses import dataclass
from typing import Any

from streamminer.errors import OptionError
from streamminer.options import (
    OptionGroup,
    declare_option,
    is_address,
    make_integer_parser,
    parse_text,
)


def _parse_cluster(value: Any) -> str:
    if parse_text(value) not in ("local", "auto") and not is_address(parse_text(value)):
        raise ValueError("must be local, auto or HOST:PORT")
    return parse_text(value)


@dataclass(kw_only=True, eq=False)
class ClusterOptions(OptionGroup):
    """Where the shards run, and how many there are."""

    title = "cluster"

    cluster: str | None = declare_option(
        None,
        _parse_cluster,
        "run shards on Ray: local, or a cluster's HOST:PORT, or auto",
        "ADDRESS",
    )
    shards: int | None = declare_option(
        None,
        make_integer_parser(1, 1_000),
        "the number of shards (default: the cluster's CPU count)",
        "N",
    )

    def validate_options(self) -> None:
        """See `OptionGroup.validate_options`."""
        if self.shards and not self.cluster:
            raise OptionError("shards needs cluster, such as --cluster local")
