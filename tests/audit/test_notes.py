import pytest

from counterfoil.audit.checkpoint import Checkpoint, verify_checkpoint
from counterfoil.audit.note import VerificationError, sign_note, verify_note
from counterfoil.infra.keyring import Keyring

KEYRING, OTHER_KEYRING = Keyring("ours"), Keyring("theirs")
KEY, SIGNER = KEYRING.derive_verifier_key("books"), KEYRING.derive_signing_key("books")
CHECKPOINT = Checkpoint("books", 7, bytes(32))
TEXT = "books\n7\n" + "A" * 43 + "=\n"
NOTE, FOREIGN_NOTE = (
    CHECKPOINT.sign_note(SIGNER),
    CHECKPOINT.sign_note(OTHER_KEYRING.derive_signing_key("books")),
)


def test_the_example_in_the_specification_verifies():
    key = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
    note = (
        "This is an example message.\n\n— example.com/foo Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi"
        "2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
    )
    assert verify_note(note, [key]) == ("This is an example message.\n", {"example.com/foo"})


def test_a_checkpoint_opens_with_any_one_key_and_ignores_other_signatures():
    assert NOTE.startswith(TEXT + "\n— books ")
    cosigned = FOREIGN_NOTE + NOTE.removeprefix(TEXT + "\n")
    assert (
        verify_checkpoint(cosigned, [OTHER_KEYRING.derive_verifier_key("elsewhere"), KEY])
        == CHECKPOINT
    )


@pytest.mark.parametrize(
    ("note", "reason"),
    [
        ("", "unsigned"),
        (TEXT, "unsigned"),
        (TEXT + "\n", "unsigned"),
        (FOREIGN_NOTE, "signed by another key"),
        (sign_note(TEXT.replace("books", "other"), "books", SIGNER), "is of other"),
        (NOTE.replace("\n7\n", "\n8\n"), "altered"),
        (NOTE.rstrip(), "malformed"),
        (NOTE.replace("\n", "\r\n"), "malformed"),
        (NOTE.replace("—", "-"), "malformed"),
        (sign_note(TEXT.replace("7", "07"), "books", SIGNER), "malformed"),
        (sign_note("books\n7\nAAAA\n", "books", SIGNER), "malformed"),
    ],
)
def test_invalid_checkpoint_is_rejected_with_the_reason(note, reason):
    with pytest.raises(VerificationError, match=reason):
        verify_checkpoint(note, [KEY])


@pytest.mark.parametrize("key", ["", "books", KEY[:-4], KEY.replace("books", "other")])
def test_malformed_key_is_reported(key):
    with pytest.raises(VerificationError, match="key is malformed"):
        verify_checkpoint(NOTE, [key])
