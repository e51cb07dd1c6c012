"""Request rates, counted for each token in each process."""

from service.core.context import Context
from service.core.errors import RateLimited

_BURST_SECONDS = 10


class RateLimits:
    """Allows ten seconds' worth of requests at once. Threads may race, and then lose a charge."""

    def __init__(self, context: Context) -> None:
        settings = context.settings
        self._clock = context.clock
        self._rates = {
            "admin": 0.0,
            "device": settings.device_rate,
            "gateway": settings.gateway_rate,
            "enrolment": settings.gateway_rate,
        }
        self._staff_rate = settings.token_rate
        # When each token's requests so far would have ended at its rate. Entries in the past
        # mean nothing, so dropping the older table bounds memory by the recent callers.
        self._paid_until: dict[str, float] = {}
        self._older: dict[str, float] = {}
        self._swapped_at = self._last_charge = 0.0

    def charge(self, token: str, role: str) -> None:
        rate = self._rates.get(role, self._staff_rate)
        if not rate:
            return
        now = self._clock()
        if now < self._last_charge:  # The clock was set back, which would look like a debt.
            self._older, self._paid_until, self._swapped_at = {}, {}, now
        self._last_charge = now
        if now - self._swapped_at > 6 * _BURST_SECONDS:
            self._older, self._paid_until, self._swapped_at = self._paid_until, {}, now
        start = max(self._paid_until.get(token) or self._older.get(token, 0), now)
        if start - now >= _BURST_SECONDS:
            raise RateLimited(f"this token may make {rate:g} requests a second. Slow down.")
        self._paid_until[token] = start + 1 / rate
