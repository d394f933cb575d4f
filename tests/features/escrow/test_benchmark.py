from click.testing import CliRunner

from benchmarks import escrows


def test_benchmark_imports_resolve():
    """mypy ignores this module's unresolved imports, so that the feature can be deleted."""
    result = CliRunner().invoke(escrows.main, ["--help"])
    assert (result.exit_code, "--escrows" in result.output) == (0, True)
