"""Signed, ordered delivery of events to HTTP endpoints."""

from counterfoil.feature import Feature
from counterfoil.features.webhooks.domain import (
    SecretRotated,
    Webhook,
    WebhookCreated,
    WebhookDeleted,
)
lazy from counterfoil.features.webhooks.erasure import DeleteDeliveriesPolicy, DeleteWebhooksPolicy
lazy from counterfoil.features.webhooks.http import routes
lazy from counterfoil.features.webhooks.pages import NAVIGATION
lazy from counterfoil.features.webhooks.pages import pages as webhooks_pages
lazy from counterfoil.features.webhooks.settings import WebhookSettings
lazy from counterfoil.features.webhooks.tasks import DELIVER

feature = Feature(
    name="webhooks",
    aggregates=[Webhook],
    events=[SecretRotated, WebhookCreated, WebhookDeleted],
    policies=lambda: [DeleteDeliveriesPolicy, DeleteWebhooksPolicy],
    routes=lambda: routes,
    pages=lambda: webhooks_pages,
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    tasks=lambda: [DELIVER],
    settings=lambda: [WebhookSettings],
)
