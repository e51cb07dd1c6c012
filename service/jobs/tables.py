from sqlalchemy.orm import Mapped, mapped_column

from service.core.tables import Table


class WorkerRow(Table):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    alive_until: Mapped[float]
