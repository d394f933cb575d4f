"""What features add to the core's pages, rendered with no server."""

import asyncio
from types import SimpleNamespace

import pytest
from bs4 import BeautifulSoup

from counterfoil.domain.user import ADMINS, Profile, Role
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from counterfoil.http.pages.forms import Form
from counterfoil.http.pages.fragments import Fragment
from counterfoil.http.pages.navigation import NavigationLink, Section
from counterfoil.http.pages.rendering import PageRenderer
from counterfoil.injection import Injector
from tests.support.catalogs import FEATURES, HAS_ESCROW

CORE_LINKS = ["Home", "Transactions", "Send"]


class PointsStore:
    balance = "<b>7</b>"


async def load_points(context, values, *, store: PointsStore):
    values["points"] = store.balance


def render_home(features, role=Role.CUSTOMER, injector=None):
    context = SimpleNamespace(
        request=SimpleNamespace(path="/"),
        form=Form(""),
        form_for=Form,
        cookies=SimpleNamespace(form_token=str),
    )
    values = {
        "visit": context,
        "user": SimpleNamespace(role=role, profile=Profile()),
        "is_admin": role in ADMINS,
        "board": {"wallets": [], "escrows": [], "notifications": []},
    }
    renderer = PageRenderer(features, injector or Injector([]))
    html = asyncio.run(renderer.render_page(context, "wallets/home.html", values))
    return BeautifulSoup(html, "html.parser")


def list_menu_labels(page):
    return [element.text.strip() for element in page.select("nav > h2, nav > a")]


def test_home_page_has_no_product_without_features():
    page = render_home(FeatureSet())
    assert list_menu_labels(page) == ["Your account", *CORE_LINKS]
    assert [heading.text for heading in page.select("main h2")] == ["Wallets"]


def test_external_feature_adds_a_link_and_an_escaped_fragment(tmp_path, monkeypatch):
    template_directory = tmp_path / "loyalty_points" / "templates"
    template_directory.mkdir(parents=True)
    (template_directory.parent / "__init__.py").touch()
    (template_directory / "points.html").write_text(
        '{% macro news() %}<p id="points">{{ points }}</p>{% endmacro %}'
    )
    monkeypatch.syspath_prepend(tmp_path)
    feature = Feature(
        name="points",
        template_package="loyalty_points",
        navigation=[NavigationLink(Section.ACCOUNT, 15, "/points", "Points", [Role.CUSTOMER])],
        fragments=[Fragment("wallets/home.html", "points.html", load_points)],
    )
    page = render_home(FeatureSet([feature]))
    assert list_menu_labels(page) == ["Your account", "Home", "Points", "Transactions", "Send"]
    assert page.select_one("#news #points").text == "<b>7</b>"


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        (
            Role.CORPORATE,
            "Your account, Home, Transactions, Send, Exchange, Escrows, Deposit, withdraw,"
            " Payroll, Attestations, Notifications, Settings",
        ),
        (
            Role.ADMIN,
            "Console, Overview, Search, Transactions, Wallets, Trial balance, Event log, Users,"
            " Queues, Approvals, Disputes, KYC, Sanctions, Failed work,"
            " Configuration, Fees, Service keys, Webhooks,"
            " Your account, Home, Notifications, Settings",
        ),
    ],
)
def test_built_in_links_are_ordered_and_filtered_by_role(role, expected):
    if not HAS_ESCROW:
        expected = expected.replace(" Escrows,", "").replace(" Disputes,", "")
    enabling_injector = SimpleNamespace(inject=lambda is_enabled: lambda: True)
    assert ", ".join(list_menu_labels(render_home(FEATURES, role, enabling_injector))) == expected
