from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from tests.support.browser import BrowserClient
from tests.support.harness import get_response_data


def test_a_webhook_is_deleted(demo):
    admin = BrowserClient(demo).log_in("admin@novapay.com", PASSWORDS[Role.ADMIN])
    user, body = demo.new_user(), {"url": "https://hooks.invalid/", "topics": ["wallet.freeze_set"]}
    page_path = f"/admin/webhooks/{get_response_data(user.post('/webhooks', json=body))['id']}"
    assert user.user["email"] in admin.open("/admin/webhooks").text
    admin.open(page_path).submit(f"{page_path}/delete")
    assert get_response_data(user.get("/webhooks")) == []
