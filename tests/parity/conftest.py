import pytest
from parity.harness import DEVICE, Bolide, check_logits

measured = []


@pytest.fixture
def bolide(binaries, tmp_path):
    return Bolide(binaries / "write_logits", tmp_path)


@pytest.fixture
def check(request):
    """check_logits, with the measured errors listed at the end of the run."""

    def check_and_record(*arguments, **options):
        measured.append(f"{request.node.name}: {check_logits(*arguments, **options)}")

    return check_and_record


def pytest_terminal_summary(terminalreporter):
    if measured:
        terminalreporter.section(f"logits on {DEVICE} against transformers in float32")
        terminalreporter.line("\n".join(measured))
