from base64 import b32encode

import pyotp
import pytest
from cryptography.exceptions import InvalidTag

from counterfoil.features.identity.infra import totp
from counterfoil.infra.keyring import Keyring

RFC_6238 = totp.Factor(b32encode(b"12345678901234567890").decode(), ())


@pytest.mark.parametrize(
    ("time_s", "eight_digits"),
    [
        (59, "94287082"),
        (1111111109, "07081804"),
        (1111111111, "14050471"),
        (1234567890, "89005924"),
        (2000000000, "69279037"),
        (20000000000, "65353130"),
    ],
)
def test_the_sha_1_vectors_of_rfc_6238_pass_within_one_step(time_s, eight_digits):
    assert pyotp.TOTP(RFC_6238.secret, digits=8).generate_otp(time_s // 30) == eight_digits
    assert RFC_6238.find_time_step(eight_digits, time_s) is None  # Apps give the last six.
    code, step = eight_digits[-6:], time_s // 30
    matched_steps = [RFC_6238.find_time_step(code, time_s + delay_s) for delay_s in (0, 30, 60)]
    assert matched_steps == [step, step, None]


def test_encrypted_secret_decrypts_only_for_its_user_and_ledger():
    keyring, factor = Keyring("one"), totp.generate_factor()
    ciphertext = factor.encrypt(keyring, "alice")

    assert totp.decrypt_factor(keyring, "alice", ciphertext) == factor
    for wrong_arguments in ((keyring, "bob"), (Keyring("another"), "alice")):
        with pytest.raises(InvalidTag):
            totp.decrypt_factor(*wrong_arguments, ciphertext)
