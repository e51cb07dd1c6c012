"""Every table, for migrations."""

from service.audit import tables as audit
from service.core.tables import Table
from service.fleet import tables as fleet
from service.jobs import tables as jobs
from service.registry import tables as registry
from service.tokens import tables as tokens

MODULES = audit, fleet, jobs, registry, tokens
metadata = Table.metadata
