"""Every table, for migrations."""

from service.audit import tables as audit
from service.core.tables import Table
from service.deltas import tables as deltas
from service.devices import tables as devices
from service.jobs import tables as jobs
from service.releases import tables as releases
from service.rollouts import tables as rollouts
from service.tokens import tables as tokens
from service.updates import tables as updates
from service.versions import tables as versions
from service.webhooks import tables as webhooks

MODULES = audit, deltas, devices, jobs, releases, rollouts, tokens, updates, versions, webhooks
metadata = Table.metadata
