"""A conversation in link version 1. Devices in the field never change, so it must hold for ever."""

import itertools

from blobtool.release import PublicKey
from blobtool.update import parse_report
from device_agent.link import messages
from device_agent.link.framing import FrameReader, frame
from device_agent.link.messages import Command, ReadableArea
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from tests.support import ROOT

FOLDER = ROOT / "tests" / "golden" / "link"


def golden_device():
    spec = DeviceSpec(
        product="doorbell",
        partitions=(PartitionSpec("model", 1 << 16, local_size=4096, interface=None),),
        keys=(PublicKey.parse((FOLDER / "key.pub").read_bytes()),),
        allow_read=True,
        runtime="tflite-micro",
        operators=("FULLY_CONNECTED", "SOFTMAX"),
        device_id="SN-1",
        buffer_size=768,
    )
    device = SimDevice(spec)
    device.metrics = {"confidence": 0.5}
    return device


def exchanges():
    lines = (FOLDER / "transcript-v1.txt").read_text().splitlines()
    frames = [bytes.fromhex(line[2:]) for line in lines if line[:1] in "<>"]
    return list(zip(frames[::2], frames[1::2], strict=True))


def answers_to(command):
    found = (messages.parse_answer(*FrameReader().feed(answer)) for _, answer in exchanges())
    return [answer for answer in found if answer.command == command]


def without_erases(answer):
    """How many sectors an update erases is the receiver's business."""
    (message,) = FrameReader().feed(answer)
    return message[:6] + message[10:]


def as_first_released(answer):
    """A report's fields in order, without the later tags and the number of the newest codec."""
    body, fields = messages.parse_answer(*FrameReader().feed(answer)).body, []
    while body:
        end = 3 + int.from_bytes(body[1:3], "little")
        field, body = body[:end], body[end:]
        fields.append(field[:19] + field[23:] if field[0] == 7 else field)
    return [field for field in fields if field[0] < 48]


def test_the_device_gives_the_same_answers():
    device = golden_device()
    for request, answer in exchanges():
        if FrameReader().feed(request)[0][0] == Command.LOCAL:
            device.save_local(b"trained", steps=3, samples=24)
        device.receive(request)
        device.settle()
        given = device.take_output()
        if FrameReader().feed(request)[0][0] in (Command.DATA, Command.POLL):
            assert without_erases(given) == without_erases(answer)
        elif FrameReader().feed(request)[0][0] == Command.REPORT:
            assert as_first_released(given) == as_first_released(answer)
        else:
            assert given == answer


def test_the_host_makes_the_same_requests():
    requests = [request.lstrip(b"\0") for request, _ in exchanges()]
    assert requests[0] == frame(messages.request(Command.HELLO, 0))
    chunk = FrameReader().feed(requests[4])[0][messages.DATA_HEAD :]
    assert requests[4] == frame(messages.data(4, 360, chunk))
    body = messages.range_body(0, ReadableArea.MODEL, 0, 1024, 512)
    assert any(frame(messages.request(Command.READ, tag, body)) in requests for tag in range(256))


def test_the_host_reads_the_answers():
    limits = messages.parse_limits(answers_to(Command.HELLO)[0].body)
    assert limits == messages.LinkLimits(window=767, halt=1.0, lockstep=False)
    before, after = (parse_report(answer.body) for answer in answers_to(Command.REPORT))
    partition = after.abilities.partition()
    assert before.abilities.partition().active is None
    assert partition.active == "917e0c4d70bb6eacce76847a0cc95d4f6fb1243e095db7ea38965c173d5a0fba"
    assert (after.abilities.product, after.device_id) == ("doorbell", "SN-1")
    assert (partition.floors, partition.slot_size) == ({"02a29cfab70838c8": 7}, 65216)
    assert (after.metrics, after.running["model"].address) == ({"confidence": 0.5}, 0x90000000)
    assert (after.running["model"].needs, after.running["model"].settings) == (None, None)
    wanted = [messages.parse_progress(answer.body).wanted for answer in answers_to(Command.DATA)]
    assert wanted[0] == 360 and all(a < b for a, b in itertools.pairwise(wanted))
    local = messages.parse_local(answers_to(Command.LOCAL)[0].body)
    assert (local.size, local.steps, local.samples, local.base) == (7, 3, 24, partition.active)
