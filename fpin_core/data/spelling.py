"""When two spellings mean one thing: a heading, a class, a category or a blank."""

import re
from collections.abc import Iterable
from decimal import Decimal
from unicodedata import normalize

LONGEST_NAME = 200
BLANKS = frozenset(
    ["", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "?", "-", "--", "–", "—", "."]
    + ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
)
# Among words, these are words: a complication of "None", or "inf" for infected.
BLANK_NUMBERS = BLANKS | {"none", "missing", "inf", "+inf", "-inf", "infinity", "-infinity"}
_TRUTHS = {"true": "1", "false": "0"}
_ANSWERS = {"yes": "1", "no": "0"}
_NUMBER = re.compile(r"[-+]?\d{1,30}([.,]\d{0,30})?(e[-+]\d{1,2})?", re.ASCII)


def fold(name: str) -> str:
    """A name as people mean it: letter case, spacing and the encoding of accents aside."""
    return normalize("NFC", " ".join(name.split()).casefold())


def heading(name: str) -> str:
    name = " ".join(name.split())[:LONGEST_NAME]
    return (fold(re.sub(r"[_-]", " ", name)) or fold(name))[:LONGEST_NAME]


def class_key(name: str) -> str:
    """`1`, `1.0` and `True` are one class. `007`, `250.10` and `1,000` stay as they are."""
    key = fold(name)
    if _NUMBER.fullmatch(key) and not re.match(r"0\d|.*,\d{3}$", key):
        number = Decimal(key := key.replace(",", "."))
        return str(int(number)) if number == int(number) else key
    return _TRUTHS.get(key, key)


def value_key(value: str) -> str:
    """A feature's values are matched more freely: `yes` is `1` too, and so is `01`."""
    number = number_in(key := answer_key(value))
    return key if number is None else repr(number)


def is_truth(value: str) -> bool:
    return fold(value) in _TRUTHS or fold(value) in _ANSWERS


def number_in(key: str) -> float | None:
    """The number that a `class_key` or a `value_key` stands for."""
    return float(key.replace(",", ".")) if _NUMBER.fullmatch(key) else None


def ordered_names(names: Iterable[str]) -> tuple[str, ...]:
    """Each name once, numbers by value and the rest by alphabet."""
    distinct = {fold(name): " ".join(name.split()) for name in sorted(set(names), reverse=True)}
    order = sorted(distinct, key=lambda key: (not key.isdecimal(), key.isdecimal() * len(key), key))
    return tuple(distinct[key] for key in order)


def ordered_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Each class once, in its shortest spelling."""
    longest_first = sorted(ordered_names(names), key=len, reverse=True)
    spelt = {class_key(name): name for name in longest_first}
    if spelt.keys() - BLANK_NUMBERS <= {*_ANSWERS, *_ANSWERS.values()}:  # and so is `yes`, then
        spelt = {answer_key(key): name for key, name in spelt.items()}
    return ordered_names(spelt.values())


def answer_key(name: str) -> str:
    key = class_key(name)
    return _ANSWERS.get(key, key)


def missing_labels(names: Iterable[str]) -> set[str]:
    """Those of a table's labels that say "no label"."""
    keys = {name: class_key(name) for name in names}
    numbered = all(key in BLANK_NUMBERS or number_in(key) is not None for key in keys.values())
    marks = BLANK_NUMBERS if numbered else BLANKS - ({"-", "--"} if "+" in keys else set())
    return {name for name, key in keys.items() if key in marks}


def names_an_identifier(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    whole = r"(row )?(index|idx|row|key|no|nr|number)|row ?names?|(unnamed|index level) \d+"
    return bool({"id", "uuid", "guid", "mrn"} & set(words) or re.fullmatch(whole, " ".join(words)))


def may_name_an_identifier(name: str) -> bool:
    """`patientid` or `CaseNo`, if its values look the part. `amount paid` does not."""
    ending = re.search(r"(id|no|nr|num|number|key|code)$", heading(name))
    return bool(ending) and not re.search(r"(paid|acid|lipid|fluid|bid|liquid|solid)$", fold(name))
