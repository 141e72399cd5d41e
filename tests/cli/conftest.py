import subprocess

import pytest


def runner(program):
    def run(*arguments, status=0, stdin=b""):
        """Returns the finished process, with its output decoded."""
        result = subprocess.run([program, *map(str, arguments)], input=stdin, capture_output=True, timeout=120)
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert result.returncode == status, result.stderr
        return result

    def error(*arguments, status=1, stdin=b""):
        """Returns the message of a run that must fail with one line."""
        lines = run(*arguments, status=status, stdin=stdin).stderr.splitlines()
        assert [line for line in lines if line.startswith("error: ")] == lines[-1:] != []
        return lines[-1]

    run.error = error
    return run


@pytest.fixture(scope="session")
def bolide(binaries):
    return runner(binaries / "bolide")


@pytest.fixture(scope="session")
def bolide_scripted(binaries):
    """The commands on an engine that repeats each prompt. MODEL is the time of a step in microseconds."""
    return runner(binaries / "bolide_scripted")


@pytest.fixture(scope="module")
def gpt2(hub_model):
    return hub_model("openai-community/gpt2")
