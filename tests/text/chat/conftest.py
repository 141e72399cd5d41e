"""Drives the render_chat tool."""

import itertools
import json
import subprocess
import time
from dataclasses import dataclass

import pytest
from text.messages import encode_message

CODES = {0: "invalid_argument", 3: "unsupported", 4: "corrupt"}


@dataclass
class Rendered:
    text: str | None = None
    literal: list | None = None
    seconds: float = 0
    error: str | None = None
    code: str | None = None

    def marked(self):
        """The text with «» around the caller's bytes."""
        data = self.text.encode()
        for begin, end in reversed(self.literal):
            data = data[:begin] + "«".encode() + data[begin:end] + "»".encode() + data[end:]
        return data.decode()


@pytest.fixture(scope="module")
def render(binaries):
    """Renders a chat with the template in a folder. Returns None if there is no template."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([binaries / "render_chat"], encoding="utf-8", **pipes) as tool:

        def call(folder, messages=({"role": "user", "content": "Hi"},), tools=None, variables=None, **options):
            request = {
                "folder": str(folder),
                "messages": [encode_message(message) for message in messages],
                "tools_json": "" if tools is None else json.dumps(tools),
                "variables_json": json.dumps(variables) if variables else "",
                "add_generation_prompt": True,
                "now": int(time.time()),
                "threads": 0,
            }
            print(json.dumps(request | options), file=tool.stdin, flush=True)
            reply = json.loads(tool.stdout.readline())
            if reply and "code" in reply:
                reply["code"] = CODES[reply["code"]]
            return reply and Rendered(**reply)

        yield call


@pytest.fixture(scope="module")
def folder_with(tmp_path_factory):
    """Makes a model folder from file names and their text, bytes or JSON."""
    root, numbers = tmp_path_factory.mktemp("modèles"), itertools.count()

    def make(files):
        folder = root / str(next(numbers))
        for name, content in files.items():
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return folder

    return make


@pytest.fixture(scope="module")
def render_source(render, folder_with):
    return lambda source, *args, **options: render(folder_with({"chat_template.jinja": source}), *args, **options)
