from pathlib import Path
from typing import Annotated

import typer

from service.cli.options import DataFolder

_OFFLINE = "Hold no key: publishers upload signed releases."


def command(
    data: DataFolder = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8000. 0 takes a free one.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1.")] = None,
    public_url: Annotated[str | None, typer.Option(help="The address behind a proxy.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A certificate chain, in PEM.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
    offline_signing: Annotated[bool, typer.Option("--offline-signing", help=_OFFLINE)] = False,
    worker: Annotated[bool, typer.Option(help="Also run jobs and watch rollouts.")] = True,
) -> None:
    """Run the service, and print its URL. The first start writes DIR/admin.token.

    Other settings are environment variables, such as BLOB_SERVICE_DATABASE_URL.

    Example: blob-service serve --data fleet --port 8000
    """
    from service.core.logs import configure_logs
    from service.core.settings import load_settings
    from service.server import serve

    settings = load_settings(
        data=data,
        port=port,
        host=host,
        public_url=public_url,
        tls_cert=tls_cert,
        tls_key=tls_key,
        signing="offline" if offline_signing else None,
    )
    configure_logs(settings.log_level)
    serve(settings, with_worker=worker)
