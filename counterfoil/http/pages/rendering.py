"""Renders the templates of the core and of its features, with autoescaping."""

import json
import re
from datetime import UTC, datetime
from functools import cache, partial
from hashlib import sha256
from operator import attrgetter
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader

from counterfoil.feature_set import FeatureSet
from counterfoil.http.pages.error_text import format_error
from counterfoil.http.pages.fragments import TemplateValues
from counterfoil.http.pages.navigation import CORE_NAVIGATION, Section
from counterfoil.injection import Injector
lazy from counterfoil.http.pages.visit import PageContext

STATIC_DIRECTORY = Path(__file__).with_name("static")

_THOUSANDS_BOUNDARY = re.compile(r"(?<=\d)(?=(?:\d{3})+$)")
_STATUSES_BY_TONE = {
    "good": "ACTIVE ANCHORED APPROVED CAPTURED CLEARED COMPLETED CREDITED RESOLVED SEALED VERIFIED",
    "bad": "CONFIRMED_HIT DISABLED DISPUTED FAILED FAILING FROZEN QUARANTINED REJECTED REVOKED"
    " SUSPENDED",
    "busy": "AWAITING_APPROVAL DELIVERED INSPECTION OPEN PARTIALLY_COMPLETED PENDING PROCESSING"
    " QUEUED SIGNED",
    "info": "ACCEPTED DELIVERY FUNDED",
}
_TONE_BY_STATUS = {
    status: tone for tone, statuses in _STATUSES_BY_TONE.items() for status in statuses.split()
}


def _format_amount(amount: object) -> str:
    """Add thousands separators to `amount`, and use the Unicode minus sign."""
    integer_part, point, fraction = str(amount).partition(".")
    return (
        _THOUSANDS_BOUNDARY.sub(",", integer_part).replace("-", "\N{MINUS SIGN}") + point + fraction
    )


def _format_timestamp(timestamp: str) -> str:
    """Format ISO `timestamp` in UTC, whatever its offset."""
    return f"{datetime.fromisoformat(timestamp).astimezone(UTC):%d %b %Y, %H:%M}".lstrip("0")


def _format_label(name: str) -> str:
    """Convert identifier `name` to capitalized words: `kyc_status` gives `KYC status`."""
    return re.sub(r"[_.-]", " ", name).capitalize().replace("Fx", "FX").replace("Kyc", "KYC")


@cache
def _get_static_url(name: str) -> str:
    """Return the URL of static file `name`, with a content hash so that browsers can cache it."""
    return f"/static/{name}?v={sha256((STATIC_DIRECTORY / name).read_bytes()).hexdigest()[:10]}"


def _make_environment(features: FeatureSet) -> Environment:
    packages = [__package__, *(feature.template_package for feature in features.by_name.values())]
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in packages if package]),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    error_texts = features.collect(attrgetter("error_texts"))
    environment.filters |= {
        "figure": _format_amount,
        "moment": _format_timestamp,
        "words": _format_label,
        "tone": _TONE_BY_STATUS.get,
        "labelled": lambda names: [(name, _format_label(name)) for name in names],
        "format_error": partial(format_error, selectors=error_texts),
        "json": partial(json.dumps, indent=2, ensure_ascii=False),
    }
    return environment


class PageRenderer:
    """Renders pages with the navigation links, fragments and error texts of `features`."""

    def __init__(self, features: FeatureSet, injector: Injector) -> None:
        self._inject = injector.inject
        self._fragments = features.collect(lambda feature: feature.fragments)
        self._environment = _make_environment(features)
        links = [*CORE_NAVIGATION, *features.collect(lambda feature: feature.navigation)]
        self._environment.globals |= {
            "static": _get_static_url,
            "announced_topics": features.catalog.announced_topics,
            "navigation_sections": list(Section),
            "navigation_links": [
                link
                for link in sorted(links, key=attrgetter("order"))
                if link.is_enabled is None or injector.inject(link.is_enabled)()
            ],
        }

    async def render_page(self, context: PageContext, template: str, values: TemplateValues) -> str:
        """Return the HTML of `template`, after its fragments have added to `values`."""
        fragments = [fragment for fragment in self._fragments if fragment.page_template == template]
        for fragment in fragments:
            if fragment.load_values:
                await self._inject(fragment.load_values)(context, values)
        get_template = self._environment.get_template
        modules = [get_template(fragment.template).make_module(values) for fragment in fragments]
        columns = [column for module in modules for column in getattr(module, "columns", ())]
        return get_template(template).render(values, fragments=modules, fragment_columns=columns)
