"""Deletes the webhooks of a user who is erased, and their delivery history."""

from collections.abc import Iterable

from counterfoil.commands.principals.policies import ErasurePolicy, UserPolicy
from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.model import Aggregate, Id
from counterfoil.features.webhooks.domain import Webhook, WebhookDeleted, list_slot_aliases
from counterfoil.features.webhooks.infra.deliveries import Deliveries


class DeleteWebhooksPolicy(UserPolicy):
    def get_erasure_prefetch_keys(self, user_id: Id) -> Iterable[str]:
        return list_slot_aliases(user_id)

    def record_erasure(self, unit_of_work: UnitOfWork, user_id: Id) -> None:
        for alias in list_slot_aliases(user_id):
            if webhook := unit_of_work.find(Webhook, alias):
                unit_of_work.record(webhook.id, WebhookDeleted())


class DeleteDeliveriesPolicy(ErasurePolicy):
    def __init__(self, deliveries: Deliveries) -> None:
        self._deliveries = deliveries

    async def delete_aggregate_data(self, aggregate: Aggregate) -> None:
        """Delete the cursors and attempts of `aggregate`, if it is a deleted webhook."""
        if type(aggregate) is Webhook and aggregate.deleted:
            await self._deliveries.delete_history(aggregate.id)
