"""Crawls the site's links, visiting a few instances of each page."""

import re
from collections import Counter

from tests.support.catalogs import PAGES

_PAGES_BY_PARAMETER_COUNT = sorted(PAGES, key=lambda page: page.path.count("{"))
_PATTERNS = [
    (re.compile(re.sub(r"{\w+}", "[^/]+", page.path)), page) for page in _PAGES_BY_PARAMETER_COUNT
]
_MAX_VISITS = {"/escrows/{escrow_id}": 20, "/reference/{subject}": 0}
"""An escrow's page has other forms in each state, and the reference has tests of its own."""


def find_page(url, method="GET"):
    """Return the page whose route matches `url` and `method`, or None."""
    path = re.split("[?#]", url)[0]
    return next(
        (page for pattern, page in _PATTERNS if page.method == method and pattern.fullmatch(path)),
        None,
    )


def crawl_site(browser, *start_urls):
    """Follow links from `start_urls`, and return the documents by URL. Fail on a broken link."""
    queue, documents, visit_counts = list(start_urls), {}, Counter()
    for url in queue:
        documents[url] = document = browser.open(url).page
        for link in document.select("a[href^='/']"):
            target = link["href"].partition("#")[0]
            if target in queue or target.startswith(("/get/", "/api/")):
                continue
            page = find_page(target)
            assert page, f"{url} links to {target}, which is no page"
            visit_counts[page.path] += 1
            if visit_counts[page.path] <= _MAX_VISITS.get(page.path, 3):
                queue.append(target)
    return documents
