"""The device routes in the fleet protocol's bytes. One poll carries what takes four in JSON."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from fastapi import Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from blobtool.api import binary
from blobtool.api.common import in_words
from blobtool.api.updates import Poll, Readings, Report
from blobtool.update import StatusCode as Code
from service.api.routing import (
    BINARY,
    MAX_JSON_BYTES,
    Call,
    Caller,
    allow,
    gives,
    limited_body,
    new_router,
    with_upload,
)
from service.core.errors import NotFound, ServiceError
from service.core.logs import log
from service.fleet import enrolment, trained
from service.fleet.device_requests import DeviceRequest
from service.fleet.idle_polls import NO_MODEL
from service.registry.intake import Description

router = new_router("device API")
Endpoint = Callable[..., Awaitable[Response]]
Message = TypeVar("Message")
_LARGEST_COUNT = 2**31 - 1


class WeightsChanged(ServiceError):
    status, code = 412, "weights_changed"


class BinaryAnswer(Response):
    media_type = BINARY


def _route(name: str, role: str) -> Callable[[Endpoint], Endpoint]:
    return router.post(
        f"/v1/d/bin/{name}",
        response_class=BinaryAnswer,
        responses=gives(BINARY),
        openapi_extra=allow(role, upload=BINARY),
    )


async def _read(request: Request, reader: Callable[[bytes], Message]) -> Message:
    body = b"".join([chunk async for chunk in limited_body(request, MAX_JSON_BYTES)])
    try:
        return reader(body)
    except ValidationError as error:
        raise ServiceError(in_words(error)) from error


@_route("enrol", "enrolment")
async def enrol_in_binary(call: Call, request: Request) -> BinaryAnswer:
    """Enrolment in the fleet client's protocol, which docs/formats/fleet.md gives."""
    wanted = await _read(request, binary.read_enrolment)

    def enrol() -> str:
        with call.writing() as tx:
            return enrolment.enrol(tx, call.principal, wanted).token

    return BinaryAnswer(binary.token_answer(await run_in_threadpool(enrol)))


@_route("poll", "device")
async def poll_in_binary(call: Call, request: Request) -> BinaryAnswer:
    """A poll in the fleet client's protocol."""
    told = await _read(request, binary.read_poll)
    token = request.headers["authorization"].partition(" ")[2].strip()
    polls = call.app.idle_polls
    if told.is_idle and await polls.answer(token, {"active": told.active or NO_MODEL}):
        return BinaryAnswer(_idle_answer(call))
    return BinaryAnswer(await run_in_threadpool(_answer_poll, call, told))


@_route("trained", "device")
async def upload_trained_in_binary(call: Call, request: Request) -> BinaryAnswer:
    """Trained weights in the fleet client's protocol."""

    def keep(body: bytes) -> None:
        weights = binary.read_trained(body)
        if not weights.is_whole:
            raise WeightsChanged("the weights do not have their CRC. Send them again.")
        with call.reading() as tx:
            device = DeviceRequest.by(tx, call.principal).device
            model = trained.base_for(tx, device, weights.base).model
        steps, samples = (min(n, _LARGEST_COUNT) or None for n in (weights.steps, weights.samples))
        about = Description(
            model, origin="device", device=device.name, steps=steps, samples=samples
        )
        trained.upload_trained(
            call.context, call.principal.actor, weights.data, weights.base, about
        )

    await with_upload(request, call.context.settings.max_trained_bytes, keep)
    return BinaryAnswer(_idle_answer(call))


def _idle_answer(call: Caller) -> bytes:
    return binary.poll_answer(Poll(poll_after=call.context.settings.poll_seconds))


def _answer_poll(call: Caller, told: binary.PollRequest) -> bytes:
    with call.writing() as tx:
        device_request = DeviceRequest.by(tx, call.principal)
        if told.status is None and not _is_as_known(device_request, told.active):
            return binary.send_report_answer()
        if told.progress:  # It is older than the status, and must not overrule that.
            _take_progress(device_request, told.progress)
        if told.status:
            device_request.take_status(told.status)
        poll, partitions = device_request.poll(), device_request.device.present
    if told.metrics:
        _take_metrics(call, told.metrics, partitions)
    return binary.poll_answer(poll)


def _is_as_known(device_request: DeviceRequest, active: str | None) -> bool:
    names = device_request.device.present
    return bool(names) and device_request.device.partitions[names[0]].situation.active == active


def _take_progress(device_request: DeviceRequest, progress: binary.DownloadProgress) -> None:
    """An offer that the service has forgotten, as after a restore, is simply not repeated."""
    with suppress(NotFound, ValidationError):
        report = Report(attempt=progress.attempt, state="downloading", offset=progress.offset)
        found = device_request.device.attempt_with_id(report.attempt)
        if progress.code not in (Code.OK, Code.NEED_INPUT):
            report = Report(attempt=report.attempt, state="failed", code=progress.code)
        elif progress.code == Code.OK and found and found[1].action != "install":
            report = Report(attempt=report.attempt, state="confirmed")
        device_request.take_report(report)


def _take_metrics(call: Caller, metrics: list[binary.Metric], partitions: list[str]) -> None:
    """In a transaction of their own, so that a bad one never stands in the way of an update."""
    groups: dict[tuple[str, str], dict[str, float | None]] = {}
    for metric in metrics:
        if metric.partition < len(partitions):
            key = metric.sha256, partitions[metric.partition]
            groups.setdefault(key, {})[metric.name] = metric.value
    try:
        with call.writing() as tx:
            device_request = DeviceRequest.by(tx, call.principal)
            for (sha256, partition), values in groups.items():
                device_request.take_readings(
                    Readings(sha256=sha256, partition=partition, metrics=values)
                )
    except (ServiceError, ValidationError) as error:
        why = in_words(error) if isinstance(error, ValidationError) else str(error)
        log("readings refused", logging.WARNING, actor=call.principal.actor.name, reason=why)
