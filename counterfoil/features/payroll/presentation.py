"""The event feed's view of a payroll job."""

from counterfoil.features.payroll.domain.payroll import Payroll
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.presentation import PresentationPolicy, ViewBuilders
lazy from counterfoil.features.payroll.queries import PayrollQueries


class PayrollPresentation(PresentationPolicy):
    def __init__(self, snapshots: SnapshotRepository, queries: PayrollQueries) -> None:
        super().__init__(snapshots)
        self._queries = queries

    def get_view_builders(self) -> ViewBuilders:
        return {Payroll: self._queries.fetch_job_view}
