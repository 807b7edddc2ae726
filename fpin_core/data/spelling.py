"""When two spellings mean one thing: a heading, a class, a category or a blank."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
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
AS_DIGITS = _TRUTHS | _ANSWERS
_NUMBER = re.compile(r"[-+]?\d{1,30}([.,]\d{0,30})?(e[-+]\d{1,2})?", re.ASCII)


def spaced(name: str) -> str:
    return normalize("NFC", " ".join(name.split()))


def fold(name: str) -> str:
    """A name as people mean it: letter case, spacing and the encoding of accents aside."""
    return normalize("NFC", spaced(name).casefold())


def heading(name: str) -> str:
    name = spaced(name)[:LONGEST_NAME]
    return (fold(re.sub(r"[_-]", " ", name)) or fold(name))[:LONGEST_NAME]


def class_key(name: str) -> str:
    """`1`, `1.0` and `True` are one class. `007`, `250.10` and `1,000` stay as they are."""
    key = fold(name)
    if _NUMBER.fullmatch(key) and not re.match(r"0\d|.*,\d{3}$", key):
        number = Decimal(key := key.replace(",", "."))
        return str(int(number)) if number == int(number) else key
    return _TRUTHS.get(key, key)


def answer_key(name: str) -> str:
    """More freely still: `yes` is `1` too, `self-made` is `self made`, and `no.` is `no`."""
    key = class_key(re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", " ", _undotted(name)))
    return _ANSWERS.get(key, key)


def _undotted(name: str) -> str:
    return re.sub(r"(?<=\w)\.$", "", name.strip())


def matched(names: Sequence[str], known: Sequence[str], *keys: Callable[[str], str]) -> list[int]:
    """Each name's place among the `known`, or -1. The closest spelling counts, if it picks one."""
    places: list[int | None] = [None] * len(names)
    for key in (spaced, fold, *keys):
        if None in places:
            found: dict[str, int] = {}
            for place, each in enumerate(map(key, known)):
                found[each] = -1 if each in found else place
            pairs = zip(names, places, strict=True)
            places = [found.get(key(name)) if at is None else at for name, at in pairs]
    return [-1 if at is None else at for at in places]


def class_places(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """A category is matched as a class is."""
    return matched(names, classes, class_key, answer_key)


def column_places(
    names: Sequence[str], known: Sequence[str], key: Callable[[str], str] = heading
) -> list[int]:
    """As `matched`, but one to one: names that one file has side by side stay apart."""
    taken = Counter(places := matched(names, known, key))
    pairs = zip(names, places, strict=True)
    return [at if at < 0 or taken[at] == 1 or spaced(n) == known[at] else -1 for n, at in pairs]


def united(
    lists: Iterable[Sequence[str]], key: Callable[[str], str]
) -> tuple[list[str], list[list[int]]]:
    """Several holders' names as one list, and where each holder's are in it."""
    known, places = list[str](), []
    for names in lists:
        places.append(own := column_places(names, known, key))
        for place in (place for place, at in enumerate(own) if at < 0):
            own[place] = len(known)
            known.append(names[place])
    return known, places


def keys_of(names: Sequence[str]) -> list[str]:
    """What a task is told that the columns are called."""
    alike = Counter(map(heading, names))
    return [heading(name) if alike[heading(name)] == 1 else name for name in names]


def number_in(key: str) -> float | None:
    """The number that a `class_key` stands for."""
    return float(key.replace(",", ".")) if _NUMBER.fullmatch(key) else None


def ordered_names(names: Iterable[str]) -> tuple[str, ...]:
    """Each name once, numbers by value and the rest by alphabet."""
    distinct = {fold(name): spaced(name) for name in sorted(set(names), reverse=True)}
    order = sorted(distinct, key=lambda key: (not key.isdecimal(), key.isdecimal() * len(key), key))
    return tuple(distinct[key] for key in order)


def ordered_classes(names: Iterable[str], apart: Collection[str] = ()) -> tuple[str, ...]:
    """Each class once, in its shortest spelling. Those that are `apart` keep their letter case."""
    longest_first = sorted(ordered_names(names), key=len, reverse=True)
    spelt = {class_key(name): name for name in longest_first}
    if spelt.keys() - BLANK_NUMBERS <= {*_ANSWERS, *_ANSWERS.values()}:  # and so is `yes`, then
        spelt = {answer_key(key): name for key, name in spelt.items()}
    cases = (
        [n for n in sorted(apart) if fold(n) == fold(c)] or [c]
        for c in ordered_names(spelt.values())
    )
    return tuple(name for each in cases for name in each)


def told_by_case(names: Collection[str]) -> set[str]:
    """`aa` beside `AA` is another class, where `Sick` beside `sick` is another typist."""
    alike = Counter(map(fold, names))
    short = {name for name in names if len(name) <= 2 and fold(name) not in (*"yntf", "no", "ok")}
    return {name for name in short if alike[fold(name)] > 1}


def missing_labels(names: Iterable[str]) -> set[str]:
    """Those of a table's labels that say "no label"."""
    keys = {name: class_key(name) for name in names}
    numbered = all(key in BLANK_NUMBERS or number_in(key) is not None for key in keys.values())
    marks = BLANK_NUMBERS if numbered else BLANKS - ({"-", "--"} if "+" in keys else set())
    return {name for name, key in keys.items() if key in marks}


def names_an_identifier(name: str, loosely: bool = False) -> bool:
    """`loosely`, so do `patientid` and `CaseNo`, but not `amount paid`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    whole = r"(row )?(index|idx|row|key|no|nr|number)|row ?names?|(unnamed|index level) \d+"
    ending = r".*((?<!pa|ac|qu|ol|lu|ip)(?<!b)id|no|nr|num|number|key|code)"
    pattern = f"{whole}|{ending}" if loosely else whole
    return bool(
        {"id", "uuid", "guid", "mrn"} & set(words) or re.fullmatch(pattern, " ".join(words))
    )
