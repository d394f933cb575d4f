from tests.support.direct import build_journal_command


def test_exception_in_a_prefetch_hint_does_not_fail_the_commit(direct, monkeypatch):
    journal = build_journal_command((direct.wallet(type="ASSET"), "-1"), (direct.wallet(), "1"))
    calls = []

    def raise_error(*arguments):
        calls.append(arguments)
        raise ZeroDivisionError

    monkeypatch.setattr(type(journal), "get_prefetch_keys", raise_error)
    direct.run(direct.engine.writer._committer.close())  # Clears the cache.
    assert direct.execute(journal).recorded_events
    assert calls
