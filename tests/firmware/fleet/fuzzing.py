"""First inputs for firmware/tests/fuzz_fleet.c: whole conversations with the service."""

import struct

from blobtool.api import binary
from blobtool.api.updates import Offer, Poll

_OK, _RANGE, _WITH_CRC, _THEN_RUN = 0, 1, 8, 32


def _answer(body):
    """Without its CRC, which the fuzzer adds to whatever it has made of the rest."""
    return struct.pack("<BH", _OK | _WITH_CRC | _THEN_RUN, len(body) - 4) + body[:-4]


def _conversation(update):
    facts = {"partition": "model", "kind": "delta", "digest": "", "sha256": "ab" * 32}
    offer = Offer(attempt=1, url="/v1/d/u/1", size=len(update), **facts)
    offered = _answer(binary.poll_answer(Poll(poll_after=60, update=offer)))
    idle = _answer(binary.poll_answer(Poll(poll_after=60)))
    first, rest = (
        struct.pack("<BH", _RANGE, len(part)) + part for part in (update[:1024], update[1024:])
    )
    token = _answer(binary.token_answer("bd_1"))
    return token + 2 * offered + first + offered + rest + 3 * idle


def fleet_seeds(updates):
    return [bytes([rig, 0]) + _conversation(sent) for rig in (0, 1, 4) for sent in updates]
