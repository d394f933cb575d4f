"""The core's pages, and the list of all pages that a process serves."""

from counterfoil.feature_set import FeatureSet
from counterfoil.http.pages import reference, transactions, transfers, verifying, wallets
from counterfoil.http.pages.console import catalog as console
from counterfoil.http.pages.routing import Page

CORE_PAGES = (
    *console.pages,
    *reference.pages,
    *wallets.pages,
    *transactions.pages,
    *transfers.pages,
    *verifying.pages,
)


def list_pages(features: FeatureSet) -> list[Page]:
    return [*CORE_PAGES, *features.collect(lambda feature: feature.pages)]
