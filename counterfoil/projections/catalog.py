"""The core's read models. One that is listed here is projected, monitored and rebuilt."""

from counterfoil.domain.catalog import Catalog
from counterfoil.projections.activity import make_activity_projection
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.directory import make_directory_projection
from counterfoil.projections.history import HISTORY
from counterfoil.projections.projection import Projection
from counterfoil.projections.reporting import REPORTING
from counterfoil.projections.stats import STATS
from counterfoil.projections.trail import make_trail_projection


def make_core_projections(catalog: Catalog) -> tuple[Projection, ...]:
    return (
        BALANCES,
        HISTORY,
        STATS,
        REPORTING,
        make_directory_projection(catalog),
        make_activity_projection(catalog),
        make_trail_projection(catalog),
    )
