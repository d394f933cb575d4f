"""Notifications for users, in an inbox and by email."""

from counterfoil.feature import Feature
lazy from counterfoil.features.notifications.dashboard import InboxSection
lazy from counterfoil.features.notifications.http import routes
lazy from counterfoil.features.notifications.lifecycle import MailLifecycle
lazy from counterfoil.features.notifications.monitoring import NotificationsMonitoring
lazy from counterfoil.features.notifications.pages import FRAGMENTS, NAVIGATION
lazy from counterfoil.features.notifications.pages import pages as notifications_pages
lazy from counterfoil.features.notifications.tasks import QUEUE, SEND
lazy from counterfoil.features.notifications.wordings import NOTIFICATION_TEMPLATES

feature = Feature(
    name="notifications",
    policies=lambda: [MailLifecycle, NotificationsMonitoring, InboxSection],
    routes=lambda: routes,
    pages=lambda: notifications_pages,
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    fragments=lambda: FRAGMENTS,
    tasks=lambda: [QUEUE, SEND],
    notifications=lambda: NOTIFICATION_TEMPLATES,
)
