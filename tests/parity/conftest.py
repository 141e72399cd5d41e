import pytest
from parity.harness import DEVICE, Bolide, check_logits


@pytest.fixture
def bolide(binaries, tmp_path):
    return Bolide(binaries / "write_logits", tmp_path)


@pytest.fixture
def check(record_property):
    """check_logits, with the measured errors listed at the end of the run."""

    def check_and_record(*arguments, **options):
        record_property("logits", check_logits(*arguments, **options))

    return check_and_record


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed")
    measured = [f"{r.head_line}: {text}" for r in reports for name, text in r.user_properties if name == "logits"]
    if measured:
        terminalreporter.section(f"logits on {DEVICE} against transformers in float32")
        terminalreporter.line("\n".join(measured))
