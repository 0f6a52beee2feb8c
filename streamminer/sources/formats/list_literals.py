"""Parsing one basket: delimited items, or a JSON, Python, PostgreSQL, Spark or R list."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from streamminer.errors import InputError
from streamminer.sources.formats.delimited import split_cells

COMMA_OR_SPACE = "either"
"""A pseudo-separator: commas in a record that has any, and otherwise spaces."""

_CONSTRUCTORS = (
    "c|list|tuple|set|frozenset|array|List|Seq|Set|Vector|WrappedArray|Array(?:Buffer|Seq)?"
)

LITERAL_START = rf"^\s*(?:(?:{_CONSTRUCTORS}|character|integer)\(|ARRAY\[|[\[({{])"
"""A text that does not start like this is not a list literal."""

_CALL = re.compile(rf"(?:{_CONSTRUCTORS})\((.*?)(?:,\s*dtype=[^,]*)?\)|ARRAY(\[.*\])", re.DOTALL)
_ELEMENT = re.compile(
    r"""\s*(?:np\.\w+\()?u?(?P<quoted>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')\)?"""
    r"""\s*(?:,|$|(?=['"]))"""
    r"""|\s*+(?P<bare>(?:[^,"'][^,]*+)?)(?:,|$)""",
    re.DOTALL,
)
_INTEGER = re.compile(r"(?:np\.\w+\()?(-?[0-9]+)(?:\.0?)?\)?")
_NUMBERS = re.compile(r"[-0-9.\s]+")
_NULLS = frozenset({"NULL", "null", "None", "nan", "NaN"})
_MALFORMED = "truncated or malformed list"


def split_basket(text: str, separator: str) -> list[Any]:
    """Return the items of `text`, a list literal or possibly quoted items between `separator`."""
    if "\0" in text:
        raise InputError("the record contains a NUL byte")
    if (items := parse_list_literal(text, separator)) is not None:
        return items
    if separator == COMMA_OR_SPACE:
        separator = "," if "," in text else " "
    return split_cells(text.replace("\t", " ") if separator == " " else text, separator)


def parse_list_literal(text: str, separator: str = ",") -> list[Any] | None:
    """Return the elements of `text`, or None if it is not a list. Raise `InputError` if damaged.

    >>> parse_list_literal('{"green tea",milk,NULL}'), parse_list_literal('c("tea", "jam")')
    (['green tea', 'milk'], ['tea', 'jam'])
    """
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
    if text in ("character(0)", "integer(0)"):
        return []
    call = _CALL.fullmatch(text)
    body = (call[1] or call[2] or "") if call else text
    if (brackets := body[:1] + body[-1:]) in ("[]", "{}", "()"):
        body = body[1:-1]
        has_quotes = body.lstrip().startswith(("'", '"'))
        if "," in body and body.lstrip().startswith(brackets[0]):
            raise InputError("the list holds a list instead of an item")
        if not has_quotes and brackets[1] in body.partition(brackets[0])[0]:
            return None  # Such as "[new] tea [sale]".
        if brackets == "()" and body and not has_quotes and "," not in body:
            return None  # Such as "(not set)".
    elif not call and text.startswith(('["', "['", '{"', "{'", "('", 'c("')):
        raise InputError(_MALFORMED)
    elif not call:
        return None
    if "," not in body and "'" not in body and '"' not in body:
        if " ... " in body:  # NumPy abbreviates long arrays.
            raise InputError(_MALFORMED)
        body = ",".join(body.split()) if _NUMBERS.fullmatch(body) else body
        body = body.replace(separator, ",") if separator in ";|\t" else body
    return _parse_elements(body, _NULLS | {"NA"} if text.startswith("c(") else _NULLS)


def _parse_elements(body: str, nulls: frozenset[str]) -> list[Any]:
    """Split `body` at commas, or between quoted elements as NumPy writes them."""
    items, position = [], 0
    while position < len(body):
        if not (match := _ELEMENT.match(body, position)):
            raise InputError(_MALFORMED)
        position = match.end()
        if match["quoted"]:
            items.append(_unquote_string(match["quoted"]))
        elif (bare := match["bare"].strip()) and bare not in nulls:
            items.append(number[1] if (number := _INTEGER.fullmatch(bare)) else bare)
    return items


def _unquote_string(quoted: str) -> str:
    if "\\" not in quoted:
        return quoted[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(quoted))
    except ValueError, SyntaxError:
        raise InputError(_MALFORMED) from None
