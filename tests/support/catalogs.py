"""What the core and the built-in features declare."""

from counterfoil.bootstrap import load_features
from counterfoil.commands.approvals import list_command_types
from counterfoil.http.catalog import list_routes
from counterfoil.http.pages.catalog import list_pages

FEATURES = load_features(None)
HAS_ESCROW = "escrow" in FEATURES.by_name
CATALOG = FEATURES.catalog
EVENTS = sorted(CATALOG.events, key=lambda event: event.topic)
ROUTES = list_routes(FEATURES)
PAGES = list_pages(FEATURES)
PRIVILEGED_COMMAND_TYPES = {command.action: command for command in list_command_types(CATALOG)}
