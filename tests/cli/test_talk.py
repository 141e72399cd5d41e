"""`generate` and `chat`."""

import signal
import subprocess
import time

import pytest

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def smol(hub_model):
    return hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")


def test_the_default_model_answers(bolide):
    result = bolide("generate", "--prompt", QUESTION)
    assert "Paris" in result.stdout and result.stdout.endswith("\n") and "cut off" not in result.stderr


def test_a_base_model_continues_and_says_where_it_was_cut(bolide, gpt2):
    result = bolide("generate", gpt2, "--prompt", "The capital of France is", "--max-tokens", 6, "--device", "cpu")
    assert result.stdout == " the capital of the French Republic\n"
    assert "cut off after 6 tokens: raise --max-tokens" in result.stderr


def test_stop_strings_and_the_room_left(bolide, gpt2):
    start = ["generate", "--prompt", "The capital of France is"]
    assert bolide(*start, "--stop", "[never,of]", "--stop", " Fre", gpt2).stdout == " the capital of the\n"
    assert "after 3 tokens: the model's context is full" in bolide(*start, gpt2, "--max-context", 8).stderr


def test_sampling_flags(bolide, gpt2):
    def sample(*flags):
        return bolide("generate", gpt2, "-p", "Once", "--max-tokens", 6, "--temperature", 1.5, *flags).stdout

    assert sample("--seed", 1) == sample("--seed", 1) != sample("--top-k", 1) == sample("--top-p", 1e-6)


def test_raw_and_system_change_the_prompt(bolide, smol):
    def overflow(*flags):
        return bolide.error("generate", smol, "-p", " a" * 700, "--max-context", 16, *flags)

    assert "700" in overflow("--raw")
    assert len({overflow("--raw"), overflow(), overflow("--system", "Be brief.")}) == 3


def test_chat_remembers_until_cleared(bolide, smol):
    lines = "My name is Ottilie.\nWhat is my name?\n\n/clear\nWhat is my name?\n/exit\nHello\n"
    flags = ["--max-tokens", 20, "--stop", "\n", "--system", "Answer briefly."]
    _, remembered, forgotten = bolide("chat", smol, *flags, stdin=lines.encode()).stdout.splitlines()
    assert "Ottilie" in remembered and "Ottilie" not in forgotten


def test_ctrl_c_during_a_long_prompt_takes_the_message_back(binaries, smol):
    flags = ["--device", "cpu", "--threads", "1", "--max-step-tokens", "16", "--max-tokens", "20", "--stop", "\n"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([binaries / "bolide", "chat", smol, *flags], **pipes) as process:
        process.stdin.write("Hi\n" + "sky " * 8000 + "\n")
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "\n"
        # With the long message, this one would overflow the context.
        assert process.communicate("sea " * 200 + "\n", timeout=60)[0]
        assert process.returncode == 0


def test_standard_input_as_editors_save_it(bolide_scripted):
    saved = "\ufeffcafé\r\nx\r\n".encode()
    assert bolide_scripted("generate", 1, "--max-tokens", 8, stdin=saved).stdout == "café\nxc\n"
    assert bolide_scripted("chat", 1, stdin=saved + b"end").stdout == "café\nx\nend\n"


def test_errors(bolide, gpt2, tmp_path):
    assert "no prompt" in bolide.error("generate", gpt2)
    assert "--system needs a chat template" in bolide.error("generate", gpt2, "-p", "a", "--system", "b")
    assert "no chat template" in bolide.error("chat", gpt2)
    assert "config.json" in bolide.error("generate", tmp_path, "-p", "a")


def test_a_time_limit_cuts_the_answer(bolide, gpt2):
    result = bolide("generate", gpt2, "-p", "a", "--min-tokens", 1000, "--max-tokens", 1000, "--time-limit", 0.001)
    assert "cut off: raise --time-limit" in result.stderr


def test_logprobs_give_a_line_for_each_token(bolide, gpt2):
    result = bolide("generate", gpt2, "-p", "One\ttwo\n", "--max-tokens", 3, "--logprobs", 2, "--echo")
    first, *lines = [line.split("\t") for line in result.stdout.splitlines()]
    assert first == ["3198", '"One"', ""]
    assert [line[1] for line in lines[:3]] == ['"\\t"', '"two"', '"\\n"']
    assert [len(line) for line in lines] == [9] * 6
    assert all(line[:3] == line[3:6] and 0 > float(line[5]) > float(line[8]) for line in lines[3:])
    assert bolide("generate", gpt2, "-p", "a", "--max-tokens", 3, "--logprobs", 0, "-n", 2).stdout.count("\t") == 12


def test_an_answer_that_fails_ends_its_line(bolide, gpt2):
    result = bolide("generate", gpt2, "-p", "a", "--choice", "no", "--min-tokens", 5, status=1)
    assert result.stdout == "no\n" and "bans every token" in result.stderr


def test_a_full_disk_is_an_error(binaries, gpt2):
    with open("/dev/full", "w") as full:
        result = subprocess.run([binaries / "bolide", "generate", gpt2, "-p", "a"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"cannot write to standard output" in result.stderr
