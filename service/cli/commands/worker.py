import signal
import time
from contextlib import closing, suppress

from service.cli.options import DataFolder


def command(data: DataFolder = None) -> None:
    """Make patches, send webhooks and watch rollouts, for `serve --no-worker` processes.

    Give it the same settings as those. Any number of workers may run.

    Example: blob-service worker --data fleet
    """
    from service.core.logs import configure_logs
    from service.core.settings import load_settings
    from service.jobs.worker import Worker, check_queue_rights
    from service.startup import open_context

    settings = load_settings(data=data)
    configure_logs(settings.log_level)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(open_context(settings)) as context:
        check_queue_rights(context)
        worker = Worker(context)
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
        worker.stop()
