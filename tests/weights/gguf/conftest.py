import json
import subprocess

import pytest


class Refused(Exception):
    pass


class Reader:
    Refused = Refused

    def __init__(self, tool):
        self.tool = tool

    def __call__(self, *arguments, lines=""):
        done = subprocess.run([self.tool, *map(str, arguments)], input=lines.encode(), capture_output=True, timeout=60)
        if done.returncode == 1:
            raise Refused(done.stderr.decode(errors="replace"))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def prompts(self, file, requests):
        output = self("prompts", file, lines="\n".join(map(json.dumps, requests)))
        return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def read(binaries):
    return Reader(binaries / "read_gguf")
