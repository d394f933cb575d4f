import json
from base64 import b64decode

import pytest

from counterfoil.audit import merkle, receipt
from counterfoil.audit.checkpoint import verify_checkpoint
from counterfoil.audit.note import VerificationError
from tests.support.harness import get_response_data, get_response_error, wait_until

DESCRIPTION = "rent 🏠 \u05e9\u05dc\u05d5\u05dd \u2028 \\"


@pytest.fixture(scope="module")
def verifier_key(demo):
    return demo.cli("audit", "key").stdout.strip()


def post_transfer(service):
    sender, receiver = service.wallet(balance="50.00"), service.wallet()
    return get_response_data(service.transfer(sender, receiver, "12.34", description=DESCRIPTION))


def test_receipt_is_available_immediately_and_verifies_offline(
    demo, service, verifier_key, tmp_path
):
    transfer = post_transfer(service)
    receipt_path, missing_directory = tmp_path / "receipt.json", tmp_path / "nowhere"
    receipt_path.write_bytes(service.get(f"/transactions/{transfer['id']}/receipt").content)
    offline_env = {"COUNTERFOIL_DATA_DIR": str(missing_directory), "DATABASE_URL": "not even a URL"}
    arguments = ("audit", "receipt", receipt_path, "--key", verifier_key)

    report = json.loads(demo.cli(*arguments, "--json", env=offline_env).stdout)
    assert (report["ok"], report["position"]) == (True, transfer["position"])
    assert [p["amount"] for p in report["record"]["data"]["postings"]] == ["-1434", "1234", "200"]
    assert report["private"]["description"] == DESCRIPTION
    assert "\\u2028" in demo.cli(*arguments, env=offline_env).stdout
    assert not missing_directory.exists()

    receipt_path.write_bytes(receipt_path.read_bytes().replace(b'\\"1234\\"', b'\\"9234\\"'))
    assert "not in the signed log" in demo.cli(*arguments, status=1, env=offline_env).stderr
    assert "key is malformed" in demo.cli(*arguments[:-1], "nonsense", status=2).stderr


def test_any_altered_receipt_field_is_detected(service, verifier_key):
    valid_receipt = get_response_data(
        service.get(f"/transactions/{post_transfer(service)['id']}/receipt")
    )

    def check_receipt(**changes):
        return receipt.verify_receipt(
            receipt.parse_receipt(json.dumps(valid_receipt | changes).encode()), [verifier_key]
        )

    assert check_receipt(private=None) == check_receipt()
    for changes, reason in [
        ({"record": valid_receipt["record"] + " "}, "not in the signed log"),
        ({"record": "[]"}, "record is malformed"),
        ({"private": valid_receipt["private"].replace("rent", "gift")}, "private part is not"),
        ({"proof": valid_receipt["proof"][1:]}, "not in the signed log"),
        ({"proof": ["?"]}, "receipt is malformed"),
        ({"checkpoint": valid_receipt["checkpoint"].partition("—")[0]}, "unsigned"),
    ]:
        with pytest.raises(VerificationError, match=reason):
            check_receipt(**changes)


def test_a_user_has_receipts_of_their_own_transfers_only(demo, service):
    user = demo.new_user(USD=None)
    wallet, other = user.own_wallets()["USD"]["id"], service.wallet(balance="50.00")
    transfer = get_response_data(service.transfer(other, wallet, "1.00"))["id"]
    journal = get_response_data(service.journal((other, "-1.00"), (wallet, "1.00")))["id"]

    get_response_data(user.get(f"/transactions/{transfer}/receipt"))
    get_response_data(service.get(f"/transactions/{journal}/receipt"))
    for hidden in (journal, post_transfer(service)["id"], wallet):
        assert get_response_error(user.get(f"/transactions/{hidden}/receipt")) == (404, "NOT_FOUND")
    assert demo.client().get(f"/transactions/{transfer}/receipt").status_code == 401


def test_consistency_proof_is_public_and_verifies(demo, service, verifier_key):
    anonymous_client = demo.client()

    def fetch_checkpoint():
        response = anonymous_client.get("/audit/checkpoint")
        assert response.headers["content-type"].startswith("text/plain")
        return verify_checkpoint(response.text, [verifier_key])

    old, position = fetch_checkpoint(), post_transfer(service)["position"]
    wait_until(lambda: fetch_checkpoint().size >= position)
    new = fetch_checkpoint()
    response = get_response_data(
        anonymous_client.get("/audit/consistency", params={"from": old.size, "to": new.size})
    )
    proof = [b64decode(digest) for digest in response["proof"]]
    assert merkle.verify_consistency(new.root, new.size, old.root, old.size, proof)

    for query in ("from=0&to=1", "from=2&to=1", f"from=1&to={10**30}", "from=1", "from=x&to=2"):
        assert get_response_error(anonymous_client.get(f"/audit/consistency?{query}")) == (
            400,
            "VALIDATION_ERROR",
        )
