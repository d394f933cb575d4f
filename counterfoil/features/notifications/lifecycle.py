"""Initializes mail before a server starts."""

from collections.abc import Awaitable, Callable, Collection

from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
lazy from counterfoil.features.notifications.tasks import initialize_mail


class MailLifecycle(LifecyclePolicy):
    def list_initializers(self) -> Collection[Callable[..., Awaitable[object]]]:
        return [initialize_mail]
