"""Each built-in feature declares everything that it defines: an undeclared policy never runs."""

import pkgutil
from importlib import import_module
from operator import attrgetter

import pytest

from counterfoil.feature import resolve_deferred
from counterfoil.http.pages.routing import Pages
from counterfoil.http.routing import Routes
from counterfoil.workers.task import Task
from tests.support.catalogs import FEATURES

each_feature = pytest.mark.parametrize("feature", FEATURES.by_name.values(), ids=attrgetter("name"))


def list_definitions(feature):
    """Return the values of the public global variables in the modules of `feature`."""
    package = import_module(f"counterfoil.features.{feature.name}")
    return [
        value
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        if ".infra." not in module.name  # An adapter may need an optional dependency.
        for name, value in vars(import_module(module.name)).items()
        if not name.startswith("_")
    ]


@each_feature
def test_every_policy_and_privileged_command_is_declared(feature):
    all_types = FEATURES.collect(attrgetter("policies")) + FEATURES.collect(attrgetter("commands"))
    base_types = tuple({declared_type.__base__ for declared_type in all_types})

    defined_types = {
        value
        for value in list_definitions(feature)
        if isinstance(value, type)
        and issubclass(value, base_types)
        and value not in base_types
        and value.__module__.startswith(f"counterfoil.features.{feature.name}.")
    }

    assert defined_types == {
        *resolve_deferred(feature.policies),
        *resolve_deferred(feature.commands),
    }


@each_feature
def test_every_task_route_and_page_is_declared(feature):
    definitions = list_definitions(feature)

    task_names = {value.name for value in definitions if type(value) is Task}
    assert task_names == {task.name for task in resolve_deferred(feature.tasks)}
    for group_type, declared in (Routes, feature.routes), (Pages, feature.pages):
        defined = [item for value in definitions if type(value) is group_type for item in value]
        assert set(map(id, defined)) == set(map(id, resolve_deferred(declared)))
