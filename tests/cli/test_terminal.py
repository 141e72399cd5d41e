"""What a user at a terminal sees, and what a pipe gets instead."""

import fcntl
import os
import select
import subprocess
import termios
import time

import pytest
from server.harness import wait_until


class Terminal:
    def __init__(self, command):
        self.keyboard, device = os.openpty()
        self.screen = b""
        self.process = subprocess.Popen(
            command,
            stdin=device,
            stdout=device,
            stderr=device,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        self.device = device

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def read_until(self, text):
        """Returns what came before `text`."""
        deadline = time.monotonic() + 20
        while text.encode() not in self.screen:
            assert time.monotonic() < deadline and select.select([self.keyboard], [], [], 20)[0], self.screen[-500:]
            self.screen += os.read(self.keyboard, 65536)
        before, self.screen = self.screen.split(text.encode(), 1)
        return before.decode()

    def wait_for_prompt(self):
        self.read_until("> ")
        wait_until(lambda: not termios.tcgetattr(self.device)[3] & termios.ICANON)


@pytest.fixture
def terminal(binaries):
    opened = []

    def start(*arguments):
        opened.append(Terminal([binaries / "bolide_scripted", *map(str, arguments)]))
        return opened[-1]

    yield start
    for session in opened:
        session.process.kill()
        session.process.wait()
        os.close(session.keyboard)
        os.close(session.device)


def test_model_output_cannot_command_a_terminal(terminal, bolide_scripted):
    text = "a\x1b[2J\x07\x9b\r\x08é\tz"
    command = ["generate", 1, "--prompt", text, "--max-tokens", len(text.encode())]
    assert terminal(*command).read_until("z") == "a\\x1b[2J\\x07\\x9b\\x08é\t"
    assert bolide_scripted(*command).stdout == text + "\n"


def test_ctrl_c_stops_the_reply_and_not_the_chat(terminal):
    session = terminal("chat", 1000, "--max-tokens", 10**8)
    for word in "café", "鬱":
        session.wait_for_prompt()
        session.type(word + "\n")
        session.read_until(word * 3)
        session.type("\x03")
    session.wait_for_prompt()
    session.type("\x04")
    assert session.process.wait(10) == 0


def test_the_up_arrow_recalls_a_message(terminal):
    session = terminal("chat", 1, "--max-tokens", 8)
    for keys, reply in ("ab\n", "abababab"), ("\x1b[Ac\n", "abcabcab"):
        session.wait_for_prompt()
        session.type(keys)
        session.read_until(reply)


def test_generate_does_not_wait_for_a_prompt_on_a_terminal(terminal):
    session = terminal("generate", 1)
    session.read_until("give --prompt")
    assert session.process.wait(10) == 1


def test_download_progress(terminal, bolide_scripted):
    command = ["generate", 1, "--revision", "download", "-p", "@", "--max-tokens", 1]
    bar = terminal(*command).read_until("@")
    assert bar.count("\rweights") == 101 and bar.count("\n") == 1
    lines = bolide_scripted(*command).stderr.split("\n")
    assert lines[:11] == [f"downloading weights: {percent:3}% of 5.0 MB" for percent in range(0, 101, 10)]
