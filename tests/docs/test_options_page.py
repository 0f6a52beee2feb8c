"""docs/options.md is generated from the declarations: `python -m tests.docs.test_options_page`."""

from pathlib import Path

from streamminer_consumers.cli.commands import COMMANDS
from streamminer_consumers.options.config import LOADER

PAGE = Path(__file__).parents[2] / "docs" / "options.md"
MARKER = "<!-- The rest is generated: python -m tests.docs.test_options_page -->\n"


def render_tables():
    groups = dict.fromkeys(group for command in COMMANDS for group in command.groups)
    lines = []
    for group in groups:
        command_names = ", ".join(
            f"`{command.name}`" for command in COMMANDS if group in command.groups
        )
        title = group.title[0].upper() + group.title[1:]
        lines += [
            "",
            f"## {title}",
            "",
            f"For {command_names}.",
            "",
            "| Option | Default | Meaning |",
            "| --- | --- | --- |",
        ]
        for option in group.iter_options():
            name = " ".join(filter(None, [option.external_name, option.metavar]))
            default = "" if option.default in (None, False, ()) else f"`{option.default}`"
            description = option.help.translate({ord(mark): f"\\{mark}" for mark in "|*<"})
            lines.append(f"| `{name}` | {default} | {description} |")
    return "\n".join(lines) + "\n"


def test_the_page_is_up_to_date_and_has_every_option():
    text = PAGE.read_text("utf-8")
    assert text.partition(MARKER)[2] == render_tables()
    assert [name for name in LOADER.options_by_name if f"| `{name}" not in text] == []


if __name__ == "__main__":
    PAGE.write_text(
        PAGE.read_text("utf-8").partition(MARKER)[0] + MARKER + render_tables(), "utf-8"
    )
