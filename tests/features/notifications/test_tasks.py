import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from counterfoil.bootstrap import load_settings
from counterfoil.commands.accounting.wallets import SetFrozen
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.errors import UnavailableError
from counterfoil.domain.user import Actor, Role, User
from counterfoil.features.notifications import tasks as mail
from counterfoil.features.notifications.infra import MAX_REFUSALS
from counterfoil.features.notifications.projections import Inboxes
from counterfoil.features.payroll.commands.payroll import PayrollTerms, SubmitPayroll
from counterfoil.features.payroll.domain.payroll import Payroll
from counterfoil.features.payroll.tasks import pay_payroll
from counterfoil.infra.mail import addresses, smtp
from counterfoil.infra.mail.letters import Letter, Template, compose_message
from counterfoil.infra.settings import BadSetting
from tests.support.direct import build_journal_command
from tests.support.harness import build_clock_offset_sql, find_free_port, get_mail_body, parse_mail


class SmtpServer:
    """A real SMTP server. `rcpt_replies` maps a recipient address to its error reply."""

    def __init__(self, **options):
        self.received, self.rcpt_replies, self.data_reply = [], {}, None
        self.server = Controller(
            self, "127.0.0.1", find_free_port(), server_hostname="test", **options
        )
        self.server.start()
        self.address = f"127.0.0.1:{self.server.port}"
        self.url = f"smtp+plain://{self.address}"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address not in self.rcpt_replies:
            envelope.rcpt_tos.append(address)
        return self.rcpt_replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.data_reply:
            return self.data_reply
        self.received.append(parse_mail(envelope.content))
        return "250 OK"

    def list_deliveries(self):
        """Return the sorted (recipient local part, subject) pairs of the received messages."""
        return sorted(
            (message["To"].split("@")[0], message["Subject"]) for message in self.received
        )


@pytest.fixture
def smtp_server_factory(request):
    def create_server(**options):
        smtp_server = SmtpServer(**options)
        request.addfinalizer(smtp_server.server.stop)
        return smtp_server

    return create_server


@pytest.fixture
def smtp_server(smtp_server_factory):
    return smtp_server_factory(enable_SMTPUTF8=False)


def enable_mail(direct, url, fallback=None):
    direct.settings = replace(
        direct.settings, smtp_url=url, smtp_fallback_url=fallback, mail_from="Pay <pay@example.com>"
    )
    direct.engine = direct.new_engine()
    direct.run(direct.engine.inject(mail.initialize_mail)())


def run_mail_tasks(direct):
    direct.project()
    for task in (mail.QUEUE, mail.SEND):
        for subject in direct.run(direct.engine.inject(task.find)((), 10)):
            direct.run(direct.engine.inject(task.do)(subject))


def create_paid_user(direct, name, role="CUSTOMER"):
    """Create a user, pay 5.00 USD into a new wallet, and return the user and wallet ids."""
    user = direct.execute(AddCustomer(name, f"{name}@example.com", role=role)).state(User).id
    wallet = direct.wallet(owner_id=user)
    direct.execute(build_journal_command((direct.wallet(type="ASSET"), "-5"), (wallet, "5")))
    return user, wallet


def build_expected_deliveries(*names):
    return [(name, "You received 5.00 USD") for name in names]


def test_mail_starts_when_enabled_and_skips_stale_or_muted_events(direct, smtp_server):
    create_paid_user(direct, "before")
    run_mail_tasks(direct)
    assert direct.sql("SELECT * FROM counterfoil_log_cursors") == []
    with pytest.raises(UnavailableError, match="no mail server"):
        direct.run(direct.engine.mailer.send("ann@example.com", Letter("Hello", "")))

    enable_mail(direct, smtp_server.url)
    create_paid_user(direct, "ann")
    direct.run(
        direct.engine.get(Inboxes).set_preferences(
            create_paid_user(direct, "mute")[0], off=["payments email"], on=[]
        )
    )
    run_mail_tasks(direct)
    create_paid_user(direct, "stale")
    direct.sql(build_clock_offset_sql("2 days"))
    create_paid_user(direct, "ben")
    run_mail_tasks(direct)
    run_mail_tasks(direct)
    assert smtp_server.list_deliveries() == build_expected_deliveries("ann", "ben")


def test_rejected_recipient_does_not_block_others(direct, smtp_server):
    enable_mail(direct, smtp_server.url)
    replies = {"gone": "550 5.1.1 Unknown", "full": "452 Later", "policy": "554 5.7.1 No relay"}
    smtp_server.rcpt_replies = {f"{name}@example.com": reply for name, reply in replies.items()}
    for name in (*replies, "zoë", "a,b", "ann"):
        create_paid_user(direct, name)
    run_mail_tasks(direct)
    smtp_server.rcpt_replies.clear()
    run_mail_tasks(direct)
    assert smtp_server.list_deliveries() == build_expected_deliveries("ann")

    direct.sql(build_clock_offset_sql("2 minutes"))
    run_mail_tasks(direct)
    assert smtp_server.list_deliveries() == build_expected_deliveries("ann", "full", "policy")
    assert direct.sql("SELECT * FROM counterfoil_outbox") == []


def test_only_a_rejection_of_the_recipient_drops_mail(direct, smtp_server):
    enable_mail(direct, smtp_server.url)
    dropped_replies = ["550 5.1.1 Unknown", "550 No such user here", "552 5.2.2 Mailbox full"]
    retried_replies = [
        "550 relay not permitted",
        "550 5.1.0 <pay@example.com>: Sender address rejected: User unknown",
        "550 Unrouteable address\tSender verify failed",
        "553 5.1.8 Domain does not exist",
        "554 5.7.1 Account suspended",
    ]
    for index, reply in enumerate(retried_replies + dropped_replies):
        smtp_server.rcpt_replies[f"user{index}@example.com"] = reply
        create_paid_user(direct, f"user{index}")
    create_paid_user(direct, "ann")
    smtp_server.data_reply = "554 Message rejected: Sending paused for this account"
    run_mail_tasks(direct)
    direct.sql(f"UPDATE counterfoil_outbox SET refusals = {MAX_REFUSALS}, due_at = '2000-01-01'")
    run_mail_tasks(direct)

    smtp_server.rcpt_replies, smtp_server.data_reply = {}, None
    direct.sql(build_clock_offset_sql("2 hours"))
    run_mail_tasks(direct)
    assert smtp_server.list_deliveries() == build_expected_deliveries(
        "ann", *(f"user{index}" for index in range(len(retried_replies)))
    )


def test_an_exceeded_quota_is_a_server_fault(direct, smtp_server, smtp_server_factory):
    enable_mail(direct, smtp_server.url)
    create_paid_user(direct, "ann")
    smtp_server.data_reply = "550 5.4.5 Daily user sending limit exceeded"
    with pytest.raises(UnavailableError, match=r"550 5\.4\.5$"):
        run_mail_tasks(direct)

    fallback_server = smtp_server_factory()
    enable_mail(direct, smtp_server.url, fallback_server.url)
    run_mail_tasks(direct)
    assert fallback_server.list_deliveries() == build_expected_deliveries("ann")


def test_mail_survives_pause_and_outage_and_resends_with_same_message_id(direct, smtp_server):
    unreachable_url = f"smtp+plain://127.0.0.1:{find_free_port()}"
    enable_mail(direct, unreachable_url)
    create_paid_user(direct, "ann")
    with pytest.raises(UnavailableError, match="SMTPConnectError"):
        run_mail_tasks(direct)

    enable_mail(direct, unreachable_url, smtp_server.url)
    direct.sql("INSERT INTO counterfoil_effects_pause (position) VALUES (1)")
    run_mail_tasks(direct)
    with pytest.raises(UnavailableError, match="paused"):
        direct.run(direct.engine.mailer.send("ann@example.com", Letter("Hello", "")))
    assert smtp_server.list_deliveries() == []

    direct.run(direct.engine.effects.resume())
    run_mail_tasks(direct)
    direct.sql("UPDATE counterfoil_log_cursors SET position = 1")
    run_mail_tasks(direct)
    assert smtp_server.list_deliveries() == build_expected_deliveries("ann", "ann")
    assert len({message["Message-ID"] for message in smtp_server.received}) == 1


def test_salary_mail_is_deferred_during_payroll_and_employer_gets_summary(direct, smtp_server):
    (employer, wallet), (_, ann_wallet) = (
        create_paid_user(direct, "boss", "CORPORATE"),
        create_paid_user(direct, "ann"),
    )
    enable_mail(direct, smtp_server.url)

    def submit_payroll(*names):
        terms = PayrollTerms(employer_wallet_id=wallet, currency="USD", on_duplicate="pay")
        command = SubmitPayroll(terms, [f"{n}@example.com" for n in names], [100] * len(names))
        result = direct.run(direct.engine.bus.execute(Actor(employer, Role.CORPORATE), command))
        return result.state(Payroll).id

    direct.run(direct.engine.inject(pay_payroll)(submit_payroll("ann", "nobody")))
    unpaid = submit_payroll("nobody")
    direct.execute(SetFrozen(ann_wallet, True, "a private reason"))
    run_mail_tasks(direct)
    first = [("ann", "Your USD wallet is frozen"), ("boss", "Payroll partially completed")]
    assert smtp_server.list_deliveries() == first
    texts = [get_mail_body(message).strip() for message in smtp_server.received]
    assert "1 of 2 payments were made: 1.00 of 2.00 USD." in texts

    direct.run(direct.engine.inject(pay_payroll)(unpaid))
    run_mail_tasks(direct)
    later = [("ann", "Your salary has been paid"), ("boss", "Payroll failed")]
    assert smtp_server.list_deliveries() == sorted(first + later)


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    host = x509.IPAddress(ip_address("127.0.0.1"))
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([host]), False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + secret)
    yield path
    smtp._tls.cache_clear()


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_tls_is_required_and_verified_and_password_is_not_logged(
    direct, smtp_server, smtp_server_factory, certificate, monkeypatch, caplog
):
    def authenticate(server, session, envelope, mechanism, login):
        error_reply = f"535 {login.password.decode()} is wrong"
        is_valid = login.password == b"open/sesame"
        return AuthResult(
            success=is_valid, handled=False, message=None if is_valid else error_reply
        )

    def send_mail(url):
        enable_mail(direct, url)
        letter = Template("Hello", "Go on, {{ name }}", "https://example.com/?a&b").fill(name="Zoë")
        direct.run(direct.engine.mailer.send("ann@example.com", letter))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    starttls = smtp_server_factory(
        tls_context=context, authenticator=authenticate, auth_required=True
    )
    implicit = smtp_server_factory(ssl_context=context)
    urls = f"smtp://me:open%2Fsesame@{starttls.address}", f"smtps://{implicit.address}"
    with pytest.raises(UnavailableError, match="STARTTLS"):
        send_mail(f"smtp://{smtp_server.address}")
    for url in urls:
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            send_mail(url)

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    smtp._tls.cache_clear()
    with pytest.raises(UnavailableError, match=r"SMTPAuthenticationError 535$"):
        send_mail(f"smtp://me:sesame@{starttls.address}")
    for url in urls:
        send_mail(url)
    assert starttls.list_deliveries() == implicit.list_deliveries() == [("ann", "Hello")]
    assert get_mail_body(implicit.received[0]).split() == [
        "Go",
        "on,",
        "Zoë",
        "https://example.com/?a&b",
    ]
    assert "sesame" not in str([r.getMessage() for r in caplog.records if r.name != "mail.log"])


def test_all_mail_is_delivered_despite_per_connection_limit(smtp_server_factory):
    smtp_server, ann = (
        smtp_server_factory(command_call_limit=2),
        addresses.parse_mailbox("ann@example.com"),
    )

    async def send_mail():
        relay = smtp.SmtpTransport([addresses.parse_smtp_url(smtp_server.url)], "example.com")
        for n in "12345":
            await relay.deliver(compose_message(Letter(n, ""), ann, ann, n))
        await relay.close()

    asyncio.run(send_mail())
    assert smtp_server.list_deliveries() == [("ann", n) for n in "12345"]


@given(st.text())
@example("Hi\r\nBcc: eve@example.com")
@example("=?utf-8?q?Hi=0D=0ABcc:_eve@example.com?=")
def test_subject_cannot_inject_header(subject):
    ann = addresses.parse_mailbox("ann@example.com")
    message = compose_message(Letter(subject, "Hello"), ann, ann, "key")
    assert parse_mail(message.as_bytes()).keys() == message.keys()


@pytest.mark.parametrize("text", ["a@b.c\nBcc: e@b.c", "a@b.c,e", "a<e@b.c>", "=?x?q?a?=@b.c"])
def test_mailbox_rejects_anything_but_a_single_address(text):
    with pytest.raises(ValueError, match="not a valid email address"):
        addresses.parse_mailbox(text)


@pytest.mark.parametrize(
    ("url", "setting_name"),
    [
        ("http://me:sesame@example.com", "SMTP_URL"),
        ("smtp+plain://me:sesame@example.com", "SMTP_URL"),
        ("smtp://me:sesame/1@example.com", "SMTP_URL"),
        ("smtp://me:sesame@example.com", "MAIL_FROM"),
    ],
)
def test_invalid_setting_error_has_name_but_not_value(url, setting_name):
    with pytest.raises(BadSetting, match=setting_name) as raised:
        load_settings({"COUNTERFOIL_SMTP_URL": url})
    assert "sesame" not in str(raised.value)
