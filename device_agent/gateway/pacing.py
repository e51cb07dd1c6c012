"""When to try again. There is no I/O here."""

import random

FIRST_WAIT = 1.0
LONGEST_WAIT = 300.0


def after_success(poll_after: float, chance: random.Random) -> float:
    """The service's interval, a little uneven so that devices drift apart."""
    return min(max(poll_after, FIRST_WAIT), 86400) * chance.uniform(0.9, 1.1)


def after_failure(failures: int, retry_after: float, chance: random.Random) -> float:
    """Doubles with each failure in a row, and is never less than the service asked for."""
    ceiling = min(FIRST_WAIT * 2.0 ** min(failures - 1, 30), LONGEST_WAIT)
    return retry_after + ceiling * chance.uniform(0.5, 1.0)
