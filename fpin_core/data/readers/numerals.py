"""Numbers as people write them: with decimal commas, or with their thousands in groups."""

import math
import re
from collections.abc import Iterable

COULD_BE_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"


class Ambiguous(ValueError):
    """Its message follows the words "NAME is 'CELL', "."""


def parse_number(cell: str, file_mark: str | None) -> float:
    """NaN if `cell` is no finite number. `file_mark` decides only what the cell leaves open."""
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}(\D|$))", "", cell).replace("−", "-")
    point = _own_mark(text) or file_mark
    if point is None and re.fullmatch(COULD_BE_GROUPED, text):
        raise Ambiguous(
            "which could have decimals or thousands. "
            "Write it without a thousands separator, or with another number of decimals"
        )
    group = "." if point == "," else ","
    if re.fullmatch(_GROUPED % re.escape(group) + r"([.,]\d*)?", text):
        text = text.replace(group, "")
    try:
        value = float(text.replace(",", ".") if "_" not in text else "")
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark that a file's unmistakable numbers use."""
    marked = {cell for cell in cells if "." in cell or "," in cell}
    own = {cell: _own_mark(cell) for cell in marked}
    marks, with_commas = set(own.values()) - {None}, [c for c in marked if own[c] == ","]
    if separator == "," and with_commas and all(re.fullmatch(r"\d,\d", c) for c in with_commas):
        return None  # "1,2" may be a list of two choices
    if len(marks) == 1:
        return marks.pop()
    quoted_comma = any("," in cell and re.fullmatch(COULD_BE_GROUPED, cell) for cell in marked)
    return "." if separator == "," and not marks and not quoted_comma else None


def _own_mark(text: str) -> str | None:
    """The decimal mark of a number that can be read in only one way."""
    if not re.fullmatch(r"[-+\d.,eE]+", text) or re.fullmatch(COULD_BE_GROUPED, text):
        return None
    if not (marks := re.findall(r"[.,]", text)):
        return None
    if marks.count(marks[-1]) == 1:
        return str(marks[-1])
    return {".": ",", ",": "."}[marks[-1]] if re.fullmatch(_GROUPED % "[.,]", text) else None
