"""First inputs for firmware/tests/fuzz_link.c: whole conversations."""

from device_agent.link import messages
from device_agent.link.messages import Command, ReadableArea


def link_seeds(updates):
    asked = [
        messages.request(command, 1, messages.range_body(0, ReadableArea.LOCAL))
        for command in Command
    ]
    for area in ReadableArea:
        for block in 0, 64:
            asked.append(
                messages.request(Command.READ, 2, messages.range_body(0, area, 5, 300, block))
            )
    conversations = [asked]
    for update in updates:
        frames = [messages.data(3, at, update[at : at + 240]) for at in range(0, len(update), 240)]
        conversations.append([messages.request(Command.BEGIN, 3), *frames, *asked])
    return [
        bytes([24 + rig, 60 + rig]) + b"".join(bytes([0, len(m) - 1]) + m for m in conversation)
        for rig in range(4)
        for conversation in conversations
    ]
