"""What a feature declares."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

lazy import click

from counterfoil.domain.model import Event, State
from counterfoil.domain.notification import NotificationTemplate
lazy from counterfoil.commands.privileged import Privileged
lazy from counterfoil.http.pages.error_text import ErrorTextSelector
lazy from counterfoil.http.pages.fragments import Fragment
lazy from counterfoil.http.pages.navigation import NavigationLink
lazy from counterfoil.http.pages.routing import Page
lazy from counterfoil.http.routing import Route
lazy from counterfoil.infra.settings import FeatureSettings
lazy from counterfoil.projections.projection import Projection
lazy from counterfoil.workers.task import Task

type Deferred[T] = Collection[T] | Callable[[], Collection[T]]
"""A collection, or a function that returns it, so that only a process that uses it imports it."""

# An alias is evaluated lazily. `dataclass` evaluates annotations, which would import every layer.
type _Commands = Deferred[type[Privileged]]
type _Projections = Deferred[Projection]
type _Routes = Deferred[Route]
type _Pages = Deferred[Page]
type _Navigation = Deferred[NavigationLink]
type _Fragments = Deferred[Fragment]
type _ErrorTexts = Deferred[ErrorTextSelector]
type _Tasks = Deferred[Task]
type _CliCommands = Mapping[str, Callable[[], click.Command]]
type _Settings = Deferred[type[FeatureSettings]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Feature:
    """Everything that one package adds to a ledger."""

    name: str
    requires: Collection[str] = ()
    """The names of the features that must be loaded with it."""
    aggregates: Collection[type[State]] = ()
    events: Collection[type[Event]] = ()
    commands: _Commands = ()
    """The commands that an approval stores by name. Other commands need no declaration."""
    policies: Deferred[type] = ()
    """Subclasses of the base classes through which the core, or a required feature, consults it."""
    projections: _Projections = ()
    routes: _Routes = ()
    pages: _Pages = ()
    template_package: str | None = None
    """The package whose `templates` directory has its templates, usually `__name__`."""
    navigation: _Navigation = ()
    fragments: _Fragments = ()
    """What it adds to the pages of the core and of other features."""
    error_texts: _ErrorTexts = ()
    """Functions that select the text that a page shows for its errors."""
    tasks: _Tasks = ()
    cli_commands: _CliCommands = field(default_factory=dict)
    """By name. A name such as `report escrows` adds a subcommand to one of the core's groups."""
    settings: _Settings = ()
    notifications: Deferred[NotificationTemplate] = ()
    migrations: Path | None = None
    """A directory of `.sql` files, which are applied once each, in the order of their names."""


def resolve_deferred[T](deferred: Deferred[T]) -> Collection[T]:
    """Return `deferred` if it is a collection, or else the result of calling it."""
    return deferred if isinstance(deferred, Collection) else deferred()
