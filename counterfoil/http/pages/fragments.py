"""The parts that a feature adds to a page that it does not own."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

type TemplateValues = dict[str, Any]


class Fragment(Struct, frozen=True):
    """Fills the slots of `page_template`, each with the macro of that name in `template`.

    The page calls `ui.slot(NAME)`. A table may also add the headings in the variable `columns`.
    """

    page_template: str
    template: str
    load_values: Callable[..., Awaitable[None]] | None = None
    """Adds to the page's values. It takes `PageContext`, `TemplateValues` and injected services."""
