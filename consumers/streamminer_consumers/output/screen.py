"""The region of a terminal that is redrawn while a command runs."""

import sys
from typing import TYPE_CHECKING

from streamminer_consumers.options.config import Config
from streamminer_consumers.options.output import OutputOptions

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live


class Screen:
    """Shows named panels on standard error until it is closed, if that is a terminal."""

    def __init__(self, config: Config) -> None:
        options = config[OutputOptions]
        lines_on_terminal = sys.stdout.isatty() and options.output not in (None, "table")
        self.active = sys.stderr.isatty() and not options.quiet and not lines_on_terminal
        self._panels: dict[str, RenderableType] = {}
        self._live: Live | None = None

    def show_panel(self, name: str, panel: RenderableType) -> None:
        """Show `panel`, replacing the previous one with this `name`. Panels are sorted by name."""
        if not self.active:
            return
        from rich.console import Console, Group
        from rich.live import Live

        self._panels = dict(sorted({**self._panels, name: panel}.items()))
        if self._live is None:
            self._live = Live(
                console=Console(file=sys.stderr),
                get_renderable=lambda: Group(*self._panels.values()),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=5,
            )
            self._live.start()

    def close(self) -> None:
        """Erase the panels, and stop redrawing."""
        if self._live is not None:
            self._live.stop()
        self.active, self._live = False, None
