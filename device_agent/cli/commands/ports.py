from blobtool.cli.output import JsonFlag, print_json
from blobtool.text import columns


def command(as_json: JsonFlag = False) -> None:
    """List the serial ports, those on USB first. Nothing is sent to any.

    Example: blob-agent ports
    """
    from device_agent.transports import serial_ports

    ports = serial_ports()
    if as_json:
        rows = [{"port": p.name, "description": p.description, "usb_id": p.usb_id} for p in ports]
        print_json({"ports": rows})
        return
    for line in columns((p.name, p.usb_id or "not USB", p.description) for p in ports):
        print(line)
    if not ports:
        print("There are no serial ports. `blob-agent sim --flash FILE` starts a simulated one.")
