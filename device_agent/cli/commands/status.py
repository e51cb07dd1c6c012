from blobtool.cli.output import JsonFlag, print_json, printable
from device_agent.cli import options


def command(
    port: options.Port = None,
    partition: options.PartitionName = None,
    baud: options.Baud = 115200,
    dtr: options.Dtr = True,
    timeout: options.Timeout = 5,
    as_json: JsonFlag = False,
) -> None:
    """Show what a device runs, what it can take, and why it last dropped a model.

    Example: blob-agent status --port /dev/ttyACM0
    """
    from device_agent.cli.status_view import status_document, status_lines

    connection = options.connection(port, baud, dtr, timeout)
    with connection.open() as device:
        status = device.status()
        chosen = status.abilities.partitions
        if partition is not None:
            chosen = (status.abilities.partition(partition),)
        saved = {p.name: device.local(p.name) for p in chosen if p.name in status.local_areas}
    document = {"port": connection.port} | status_document(status, chosen, saved)
    if as_json:
        print_json(document)
    else:
        print(*map(printable, status_lines(document)), sep="\n")
