from contextlib import closing

from blobtool.cli.output import JsonFlag, print_json
from service.cli.options import DataFolder


def command(data: DataFolder = None, as_json: JsonFlag = False) -> None:
    """Print a new admin token, for when the others are lost. It needs the database, not a token.

    Example: blob-service admin-token --data fleet
    """
    from blobtool.api.access import NewToken
    from service.core.reach import CONSOLE
    from service.core.settings import load_settings
    from service.startup import open_context, require_existing
    from service.tokens.service import issue_token

    settings = load_settings(data=data)
    require_existing(settings)
    with closing(open_context(settings)) as context, context.writing(CONSOLE) as tx:
        issued = issue_token(tx, NewToken(name="admin", role="admin"))
    if as_json:
        print_json(issued.model_dump(mode="json"))
    else:
        print(issued.token)
