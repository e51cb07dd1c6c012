"""What a process keeps about the fleet from one request to the next. It is built at start-up."""

from service.core.context import Context, TransactionIn
from service.core.database import Database
from service.core.settings import Settings
from service.core.store import Store
from service.fleet.catalog import CatalogCache
from service.fleet.clocks import Presence
from service.registry.signing_queue import SigningQueue


class FleetContext(Context):
    """A function that needs one of these three asks for this type, or for a `FleetTransaction`."""

    def __init__(self, settings: Settings, database: Database, store: Store) -> None:
        super().__init__(settings, database, store)
        self.catalogs = CatalogCache(self)
        self.presence = Presence(self)
        self.signing_queue = SigningQueue(self)

    def close(self) -> None:
        self.signing_queue.close()
        super().close()


FleetTransaction = TransactionIn[FleetContext]
