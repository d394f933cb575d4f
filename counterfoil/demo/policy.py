"""How a feature contributes to the demo ledger."""

from collections.abc import Awaitable, Callable, Mapping

from counterfoil.commands.write_path.unit_of_work import UnitOfWork

type DemoSteps = Mapping[int, Callable[..., Awaitable[None]]]
"""Functions that take a `Month` and injected services. All steps run in the order of their keys."""


class DemoPolicy:
    notice: str | None = None
    """Logged whenever a demo ledger is served."""

    def configure_ledger(self, unit_of_work: UnitOfWork) -> None:
        """Add to the command that opens the demo ledger."""

    def get_steps(self) -> DemoSteps:
        """Return what `counterfoil demo populate` runs. The built-in keys are multiples of 10."""
        return {}
