"""Checking a signature with no key at hand, and having a command of the admin's make one."""

import hashlib
import os
import shlex
import signal
import subprocess
from contextlib import suppress

from blobtool.errors import BlobtoolError
from blobtool.release import PublicKey, Release, SignatureError, attach_signature, verify
from service.core.settings import PREFIX

_LONGEST_COMPLAINT = 300


def verify_alone(release: Release) -> None:
    """A P-256 signature fits only two keys, and the release's key id must be that of one."""
    from ecdsa import MalformedPointError, NIST256p, VerifyingKey, numbertheory

    try:
        found = VerifyingKey.from_public_key_recovery(
            release.signature, release.message(), NIST256p, hashlib.sha256
        )
        keys = [PublicKey(key.to_string("uncompressed")) for key in found]
    except (numbertheory.Error, MalformedPointError, ArithmeticError, ValueError, TypeError):
        keys = []
    if release.key_id not in {key.id for key in keys}:
        raise SignatureError(
            f"the signature is not key {release.key_id}'s for this release, so no device would "
            "take it. Get a fresh copy, or sign it again."
        )
    verify(release, keys)


def sign_by_command(release: Release, key: PublicKey, command: str, seconds: float) -> Release:
    """The command reads the message on its standard input, and prints the signature."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith(PREFIX)}
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            shlex.split(command), -1, None, pipe, pipe, pipe, env=environment, process_group=0
        )
    except OSError as error:
        raise BlobtoolError(f"the signing command cannot be run: {error.strerror}.") from error
    with process:
        try:
            signature, errors = process.communicate(release.message(), seconds)
        except subprocess.TimeoutExpired as error:
            with suppress(ProcessLookupError):  # A script's children must end with it.
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            raise BlobtoolError(f"the signing command took over {seconds:g} s.") from error
    if process.returncode:
        complaint = " ".join(errors.decode(errors="replace").split())[-_LONGEST_COMPLAINT:]
        raise BlobtoolError(f"the signing command exited with {process.returncode}: {complaint}")
    try:
        return attach_signature(release, key, signature)
    except SignatureError as error:
        raise BlobtoolError(
            f"the signing command printed no signature of key {key.id}. It must sign its "
            "standard input by ECDSA with SHA-256."
        ) from error
