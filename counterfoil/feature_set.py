"""The features that one process has loaded."""

from collections.abc import Callable, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from operator import attrgetter
from pathlib import Path

from counterfoil.domain.catalog import CORE_EVENTS, CORE_STATES, Catalog, check_unique
from counterfoil.feature import Deferred, Feature, resolve_deferred
from counterfoil.projections.projection import Projection
lazy from counterfoil.projections.catalog import make_core_projections


class FeatureSet:
    """Features that have been checked against each other. Raises `ValueError` on a conflict."""

    def __init__(self, features: Sequence[Feature] = ()) -> None:
        check_unique("feature", [feature.name for feature in features])
        self.by_name = {feature.name: feature for feature in features}
        for feature in features:
            if missing_names := set(feature.requires) - self.by_name.keys():
                raise ValueError(f"feature {feature.name} requires feature {min(missing_names)}")
        self.catalog = Catalog(
            [*CORE_EVENTS, *self.collect(attrgetter("events"))],
            [*CORE_STATES, *self.collect(attrgetter("aggregates"))],
            lambda: [*self.collect(attrgetter("commands")), *self.collect(attrgetter("policies"))],
        )

    def collect[T](self, get_field: Callable[[Feature], Deferred[T]]) -> list[T]:
        """Return what every feature declares in one field, in the order of loading."""
        return [
            item
            for feature in self.by_name.values()
            for item in resolve_deferred(get_field(feature))
        ]

    @property
    def topics_by_feature(self) -> dict[str, list[str]]:
        return {
            name: [event.topic for event in feature.events]
            for name, feature in self.by_name.items()
        }

    @property
    def migration_directories(self) -> dict[str, Path]:
        """The directories by feature name, each after those of the features that it requires."""
        requirements = {name: feature.requires for name, feature in self.by_name.items()}
        return {
            name: directory
            for name in TopologicalSorter(requirements).static_order()
            if (directory := self.by_name[name].migrations)
        }

    @cached_property
    def projections(self) -> tuple[Projection, ...]:
        """The core's read models, then the features'."""
        projections = (
            *make_core_projections(self.catalog),
            *self.collect(lambda feature: feature.projections),
        )
        check_unique("projection", [projection.name for projection in projections])
        return projections
