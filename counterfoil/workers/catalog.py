"""The registry of background tasks. A task listed here is run and monitored."""

from msgspec.structs import replace

from counterfoil.commands.approvals import ExpireApproval
from counterfoil.domain.approval import Approval
from counterfoil.feature_set import FeatureSet
from counterfoil.workers import holds
from counterfoil.workers.task import Task, build_timer_task

# An embedded ledger may lack the feature of an approval's action, and then cannot expire it.
_EXPIRE_APPROVALS = replace(
    build_timer_task("expire approvals", Approval, ExpireApproval), requires_server=True
)


def list_tasks(features: FeatureSet) -> list[Task]:
    """Return the core's tasks, and those of `features`."""
    return [holds.EXPIRE, _EXPIRE_APPROVALS, *features.collect(lambda feature: feature.tasks)]
