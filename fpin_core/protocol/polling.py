"""How long to wait before asking a link again. Polls compete there with the awaited work."""

QUICKEST, SLOWEST = 0.1, 2.0  # seconds
HELD = "fpin-held"  # a header: the node asks for an empty poll to be held, and `fpin link` agrees
LONGEST_HOLD = 20  # seconds. Flower's client gives up after 30, and most proxies after 60


def pause(waited: float, last_took: float) -> float:
    """A tenth of the wait so far, and longer while the link is slow to answer.

    >>> pause(0, 0.01), pause(5, 0.01), pause(0, 0.1), pause(3600, 0.01)
    (0.1, 0.5, 0.5, 2.0)
    """
    return min(max(waited / 10, 5 * last_took, QUICKEST), SLOWEST)
