"""Storing a chart of accounts and templates in one commit."""

from contextlib import suppress

from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.templates import StoreTemplate
from counterfoil.commands.write_path.unchanged import UnchangedError
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import ConflictError, DomainError
from counterfoil.domain.model import Id


class ApplyConfiguration(Command):
    chart: StoreChart | None
    templates: list[StoreTemplate]
    expected_versions: dict[Id, int]
    """By stream, the versions that the caller compared with. A missing stream must not exist."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Store what differs of `chart` and `templates`, or raise `UnchangedError`."""
        start_position = unit_of_work.position
        if self.chart:
            self._store_if_changed(unit_of_work, self.chart)
        for template in self.templates:
            try:
                self._store_if_changed(unit_of_work, template)
            except DomainError as error:
                raise error.prefix_path(f"templates.{template.name}") from None
        if unit_of_work.position == start_position:
            raise UnchangedError(None)

    def _store_if_changed(self, unit_of_work: UnitOfWork, command: Command) -> None:
        """Decide `command`. Raise if it changes a stream not at its expected version."""
        with suppress(UnchangedError):
            command.decide(unit_of_work)
            stored = unit_of_work.recorded_events[-1]
            if stored.version != self.expected_versions.get(stored.stream, 0) + 1:
                raise ConflictError(
                    "another client changed the configuration after it was compared: apply it again"
                )
