"""An HTTP client that keeps cookies and submits the forms that a page contains."""

from concurrent.futures import ThreadPoolExecutor

import httpx
from bs4 import BeautifulSoup

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role


class BrowserClient(httpx.Client):
    def __init__(self, ledger):
        super().__init__(
            base_url=f"http://127.0.0.1:{ledger.port}",
            follow_redirects=True,
            limits=httpx.Limits(max_keepalive_connections=0),  # Idle connections delay shutdown.
            timeout=60,
            verify=False,
            trust_env=False,
        )
        self.answer = None

    @property
    def page(self):
        """The parsed HTML of the last response."""
        return BeautifulSoup(self.answer.text.replace("<wbr>", ""), "html.parser")

    @property
    def text(self):
        """The text of the page's `main` element, with whitespace collapsed."""
        return " ".join(self.page.main.get_text(" ").split())

    def open(self, path, status=200):
        """Load `path` and assert that the response has `status`."""
        self.answer = self.get(path)
        assert self.answer.status_code == status, self.answer.text
        return self

    def fields(self, action):
        """Return the default values of the current page's form that posts to `action`."""
        form = self.page.find("form", action=action)
        assert form, f"no form posts to {action} in: {self.text}"
        return self.get_form_values(form)

    @staticmethod
    def get_form_values(form):
        """Return the values that `form` would submit unedited, by field name."""
        values = {}
        for field in form.select("input[name]:not([type=file]), textarea, select"):
            if field.name == "select":
                field_value = (field.select_one("[selected]") or field.option or {}).get("value")
                values[field["name"]] = field_value or ""
            elif field.get("type") != "checkbox" or field.has_attr("checked"):
                default = "on" if field.get("type") == "checkbox" else field.text
                values[field["name"]] = field.get("value", default)
        return values

    def submit(self, action, status=200, /, files=None, **overrides):
        """Post the form for `action` with `overrides`, and assert the response `status`."""
        self.answer = self.post(action, data=self.fields(action) | overrides, files=files)
        assert self.answer.status_code == status, self.text
        return self

    def submit_twice(self, action, **overrides):
        """Post the form twice concurrently, as a double click does. Return both responses."""
        values = self.fields(action) | overrides
        requests = [self.build_request("POST", action, data=values) for _ in range(2)]
        with ThreadPoolExecutor(2) as executor:
            return list(
                executor.map(lambda request: self.send(request, follow_redirects=False), requests)
            )

    def log_in(self, email, password=PASSWORDS[Role.CUSTOMER]):
        self.answer = self.get("/login")
        self.answer = self.post(
            "/login", data=self.fields("/login") | {"email": email, "password": password}
        )
        assert self.answer.history, self.text
        return self
