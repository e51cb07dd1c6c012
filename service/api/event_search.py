"""Finding events in the audit log, for the API and the dashboard."""

from sqlalchemy import ColumnElement, Select, Text, cast, func, select

from blobtool.api.access import Event
from blobtool.api.common import Page
from service.audit.tables import EventRow
from service.core.context import Transaction
from service.core.paging import Paging, page_of, shown_as
from service.core.search import has_word, words_of
from service.registry.tables import VersionRow


def list_events(tx: Transaction, paging: Paging, query: Select[EventRow]) -> Page[Event]:
    return page_of(tx, query, EventRow.id, paging, shown_as(Event))


def events_matching(
    action: str | None = None, subject: str | None = None, search: str | None = None
) -> Select[EventRow]:
    """An action such as `device.*` stands for all that start so."""
    query = select(EventRow).where(*map(_mentions, words_of(search)))
    if action and action.endswith("*"):
        query = query.where(EventRow.action.startswith(action[:-1], autoescape=True))
    elif action:
        query = query.where(EventRow.action == action)
    return query.where(EventRow.subject == subject) if subject else query


def _mentions(word: str) -> ColumnElement[bool]:
    """Events hold a version's hash, and people search for its label."""
    detail = cast(EventRow.detail, Text)
    labelled = select(VersionRow.sha256).where(func.lower(VersionRow.label) == word.lower())
    is_about_it: ColumnElement[bool] = EventRow.detail["sha256"].as_string().in_(labelled)
    return has_word(word, EventRow.action, EventRow.subject, EventRow.actor, detail) | is_about_it
