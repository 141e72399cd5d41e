"""Locating models, against a mock Hub and, for the cache's layout, against huggingface_hub and the real one."""

import fcntl
import json
import os
import random
import struct
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from weights.hub.mock_hub import REPOSITORY, MockHub, etag_of

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
SMALL = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b"{}",
    "tokenizer_config.json": b"{}",
    "additional_chat_templates/tool_use.jinja": b"tools",
}
MODEL = SMALL | {WEIGHTS: random.Random(0).randbytes(1_000_000)}
UNWANTED = {"pytorch_model.bin": b"pickle", "modeling.py": b"code", "consolidated.safetensors": b"copy"}


def sharded(names):
    index = json.dumps({"weight_map": {f"tensor{i}": name for i, name in enumerate(names)}}).encode()
    return SMALL | {INDEX: index} | {name: random.Random(name).randbytes(200_000) for name in names}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if not path.is_dir()}


@dataclass
class Located:
    folder: Path | None
    error: str | None
    progress: list
    log: str


class Locator:
    def __init__(self, tool, home, endpoint):
        self.tool, self.home = tool, home
        self.cache = home / ".cache/huggingface/hub"
        self.blobs = self.cache / "models--acme--tiny/blobs"
        self.environment = {"HOME": str(home), "HF_ENDPOINT": endpoint}

    def start(self, model=REPOSITORY, revision="main", weights=True, adapter=False, **variables):
        command = [self.tool, model, revision, "adapter" if adapter else "weights" if weights else "no-weights"]
        environment = self.environment | {name: str(value) for name, value in variables.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, cwd=self.home, encoding="utf-8", **pipes)

    def finish(self, process):
        output, log = process.communicate(timeout=300)
        *progress, (outcome, text) = [line.split("\t") for line in output.splitlines()]
        progress = [(name, int(received), int(total)) for _, name, received, total in progress]
        return Located(Path(text), None, progress, log) if outcome == "folder" else Located(None, text, progress, log)

    def __call__(self, *args, **options):
        return self.finish(self.start(*args, **options))


@pytest.fixture
def hub():
    hub = MockHub()
    hub.publish(MODEL | UNWANTED)
    yield hub
    hub.close()


@pytest.fixture
def locate(binaries, tmp_path, hub):
    (tmp_path / "Zoë").mkdir()
    return Locator(binaries / "locate_model", tmp_path / "Zoë", hub.url(hub.front) + "/")


def read_until_weights_arrive(process):
    assert any(line.split("\t")[1:3] == [WEIGHTS, "100000"] for line in process.stdout)


def test_local_paths(locate, hub):
    (locate.home / "acme/tiny").mkdir(parents=True)
    (locate.home / "weights.bin").touch()
    assert locate("acme/tiny").folder == Path("acme/tiny")
    assert "only Hub models have revisions" in locate("acme/tiny", "v2").error
    assert "is a file" in locate("weights.bin").error
    for path in ["./tiny", "/models/tiny", "../tiny", "~/tiny", "a/b/c", "acme/tinny/", "my model", ""]:
        assert locate(path).error == f"the folder '{path}' does not exist"
    assert not hub.seen
    assert locate("acme/tinny").error.startswith("there is no folder 'acme/tinny', and the Hub has no repository")


def test_cold_then_warm(locate, hub):
    cold = locate()
    assert cold.folder == locate.cache / "models--acme--tiny/snapshots" / hub.references["main"]
    assert contents(cold.folder) == MODEL
    assert not {seen.name for seen in hub.seen} & set(UNWANTED)
    received = [received for name, received, _ in cold.progress if name == WEIGHTS]
    assert received == sorted(received) and cold.progress[-1] == (WEIGHTS, 1_000_000, 1_000_000)
    hub.seen.clear()
    warm = locate()
    assert warm.folder == cold.folder and not warm.progress
    assert [seen.method for seen in hub.seen] == ["HEAD"]


def test_without_weights(locate, hub):
    old = locate(weights=False).folder
    assert contents(old) == SMALL
    assert locate(weights=False, HF_HUB_OFFLINE=1).folder == old
    assert "no whole copy" in locate(HF_HUB_OFFLINE=1).error
    assert contents(locate().folder) == MODEL
    hub.publish(MODEL)
    assert locate(weights=False).folder != old
    assert locate(HF_HUB_OFFLINE=1).folder == old


def test_adapters(locate, hub):
    assert "has no adapter_config.json" in locate(adapter=True).error
    adapter = {"adapter_config.json": b"{}", "adapter_model.safetensors": MODEL[WEIGHTS]}
    hub.publish({"adapter_config.json": b"{}", "adapter_model.bin": b"pickle"})
    assert "has no adapter_model.safetensors" in locate(adapter=True).error
    hub.publish(adapter | MODEL | UNWANTED)
    folder = locate(adapter=True).folder
    assert contents(folder) == adapter
    assert locate(adapter=True, HF_HUB_OFFLINE=1).folder == folder


def test_shards_download_together(locate, hub):
    names = ["model-1.safetensors", "model #2 é.safetensors", "sub/model-3.safetensors"]
    hub.publish(sharded(names) | UNWANTED)
    barrier = threading.Barrier(len(names))
    for name in names:
        hub.faults[name] = [barrier]
    assert contents(locate().folder) == sharded(names)
    assert not barrier.broken


def test_gguf_choices(locate, hub):
    parts = [f"Q8_0/tiny-Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)]
    names = ["tiny.Q4_K_M.gguf", "tiny-f16.gguf", "tiny-bf16.gguf", "a-Q4_0.gguf", "b-Q4_0.gguf", "mmproj-f16.gguf"]
    hub.publish({name: name.encode() for name in names + parts})
    assert locate().error.endswith("of: " + ", ".join(sorted([*names[:5], parts[0]])))
    assert locate("acme/tiny:Q4_0").error.endswith("of: a-Q4_0.gguf, b-Q4_0.gguf")
    assert "no GGUF models for 'Q4_K'" in locate("acme/tiny:Q4_K").error
    assert not hub.downloads()
    for choice, name in {"q4_k_m": names[0], "F16": names[1], names[3]: names[3], "Q8_0": parts[0]}.items():
        assert locate(f"acme/tiny:{choice}", weights=False).folder.read_text() == name
    assert len(hub.downloads()) == 5

    hub.seen.clear()
    assert locate(f"acme/tiny:{parts[1]}").folder.read_text() == parts[0]
    assert [seen.method for seen in hub.seen] == ["HEAD"]
    assert locate("acme/tiny:Q8_0", HF_HUB_OFFLINE=1).folder.read_text() == parts[0]
    assert "HF_HUB_OFFLINE" in locate("acme/tiny:BF16", HF_HUB_OFFLINE=1).error
    hub.statuses = [500]
    assert "using the cached copy" in locate("acme/tiny:Q8_0").log


@pytest.mark.parametrize(
    ("architecture", "kind", "words"),
    [
        (b"gemma3", 0, "is gemma3; the supported"),
        (b"llama", 17, "tiny.gguf: table has the type IQ2_XS"),
        (b"llama", 0, ""),
    ],
)
def test_an_unsupported_gguf_file_is_refused_from_its_beginning(locate, hub, architecture, kind, words):
    def text(value):
        return struct.pack("<Q", len(value)) + value

    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 1) + text(b"general.architecture") + struct.pack("<I", 8)
    header += text(architecture) + text(b"table") + struct.pack("<IQIQ", 1, 10 << 20, kind, 0)
    hub.publish({"tiny.gguf": header.ljust(41 << 20, b"\0")})
    found = locate(weights=False)
    if words:
        assert words in found.error
        assert max(received for _, received, _ in found.progress) < 32 << 20
        assert not list(locate.blobs.iterdir())
    else:
        assert found.folder.stat().st_size == 41 << 20


def test_a_cached_gguf_file_does_not_become_the_default(locate, hub):
    for others in [MODEL, {"tiny-Q8_0.gguf": b"8"}]:
        hub.publish(others | {"tiny-Q4_0.gguf": b"4"})
        chosen = locate("acme/tiny:Q4_0").folder
        assert chosen.read_bytes() == b"4"
        assert locate().folder == (chosen.parent if others is MODEL else None)


def test_gguf_repositories_that_change(locate, hub):
    for content in (b"old", b"new"):
        hub.publish({"tiny.gguf": content})
        assert locate().folder.read_bytes() == content
    assert locate(HF_HUB_OFFLINE=1).folder.read_bytes() == b"new"
    hub.publish({"x-Q2_K-00001-of-00002.gguf": b"x"})
    assert "lacks x-Q2_K-00002-of-00002.gguf" in locate("acme/tiny:Q2_K").error
    hub.publish({"../../x-Q2_K.gguf": b"x"})
    assert "has no valid file name" in locate("acme/tiny:Q2_K").error


def test_repositories_that_cannot_be_used(locate, hub):
    hub.publish(SMALL | UNWANTED)
    assert "reads only safetensors" in locate().error
    hub.publish({"model.onnx": b"x"})
    assert "has no config.json" in locate().error
    hub.publish({name: data for name, data in sharded(["a.safetensors"]).items() if name != "a.safetensors"})
    assert "lacks a.safetensors" in locate().error


def test_revisions(locate, hub):
    for revision in ["v1.0", "refs/pr/1", "feature/x"]:
        commit = hub.publish(MODEL | {"config.json": revision.encode()}, revision)
        folder = locate(revision=revision).folder
        assert folder.name == commit and (folder / "config.json").read_text() == revision
        hub.seen.clear()
        assert locate(revision=revision, HF_HUB_OFFLINE="true").folder == locate(revision=commit).folder == folder
        assert not hub.seen
    assert locate(revision=hub.references["main"]).folder.name == hub.references["main"]
    assert not hub.downloads(), "equal weights share a blob"
    assert "no revision 'v9'" in locate(revision="v9").error
    assert "is not a branch" in locate(revision="../../x").error


@pytest.mark.parametrize(
    ("variable", "below"), [("HF_HUB_CACHE", "."), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_cache_variables(locate, variable, below):
    assert locate(**{variable: "~/elsewhere"}).folder.parents[2] == locate.home / "elsewhere" / below


def test_gated_repository_and_token(locate, hub):
    hub.token = "hf_secret"
    assert "gated" in locate().error and "set HF_TOKEN" in locate().error
    refused = locate(HF_TOKEN="hf_wrong")
    assert "accept its terms" in refused.error and "hf_wrong" not in refused.error + refused.log
    broken = locate(HF_TOKEN="hf_secret\r\nX: y").error
    assert "one word" in broken and "hf_secret" not in broken
    locate.cache.parent.mkdir(parents=True)
    (locate.cache.parent / "token").write_bytes("hf_secret\r\n".encode("utf-8-sig"))
    assert contents(locate().folder) == MODEL
    assert {(seen.method, seen.authorization) for seen in hub.seen if seen.storage} == {("GET", None)}


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        (["cut"] * 6, [None] + [f"bytes={i}00000-" for i in range(1, 7)]),
        (["cut", "no ranges"], [None, "bytes=100000-"]),
        (["cut", "corrupt"], [None, "bytes=100000-", None]),
    ],
)
def test_faults_are_overcome(locate, hub, faults, ranges):
    hub.statuses, hub.faults[WEIGHTS] = [503, 429], faults
    assert contents(locate().folder) == MODEL
    assert hub.downloads() == ranges


@pytest.mark.parametrize(
    ("name", "fault", "reason"),
    [(WEIGHTS, "corrupt", "checksum"), ("config.json", "corrupt", "checksum"), (WEIGHTS, "long", "more than")],
)
def test_wrong_bytes_are_never_kept(locate, hub, name, fault, reason):
    hub.faults[name] = [fault] * 2
    error = locate().error
    assert name in error and reason in error
    assert not (locate.blobs / etag_of(name, MODEL[name])).exists()
    hub.faults.clear()
    assert contents(locate().folder) == MODEL


def test_killed_download_resumes(locate, hub):
    hub.faults[WEIGHTS] = ["stall"]
    with locate.start() as process:
        read_until_weights_arrive(process)
        process.kill()
    assert "no whole copy" in locate(revision=hub.references["main"], HF_HUB_OFFLINE=1).error
    assert contents(locate().folder) == MODEL
    assert hub.downloads() == [None, "bytes=100000-"]
    assert not list(locate.blobs.glob("*.incomplete"))


def test_two_processes_share_one_download(locate, hub):
    hub.faults[WEIGHTS] = ["pause"]
    first = locate.start()
    read_until_weights_arrive(first)
    second = locate.start()
    assert "waiting for another download" in second.stderr.readline()
    lock = locate.cache / ".locks/models--acme--tiny" / f"{etag_of(WEIGHTS, MODEL[WEIGHTS])}.lock"
    with lock.open() as held, pytest.raises(BlockingIOError):
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    hub.released.set()
    assert contents(locate.finish(first).folder) == contents(locate.finish(second).folder) == MODEL
    assert hub.downloads() == [None]


def test_deleted_blob_is_fetched_again(locate):
    (locate().folder / WEIGHTS).resolve().unlink()
    assert contents(locate().folder) == MODEL


@pytest.mark.parametrize("trouble", ["hung", "failing", "down"])
def test_cache_is_used_promptly_without_the_hub(locate, hub, trouble):
    folder = locate().folder
    hub.hung, hub.statuses = trouble == "hung", [500] * 9
    if trouble == "down":
        hub.close()
    hub.seen.clear()
    start = time.monotonic()
    result = locate()
    assert result.folder == folder and "using the cached copy" in result.log
    assert time.monotonic() - start < 8 and len(hub.seen) <= 1


def test_failing_hub_and_empty_cache(locate, hub):
    hub.statuses = [502] * 9
    assert "HTTP 502" in locate().error
    assert len(hub.seen) == 5


def test_names_from_the_server_stay_in_the_cache(locate, hub):
    for name in ["../../../../x.safetensors", str(locate.home / "x.safetensors"), "weights.bin"]:
        hub.publish(sharded([name]))
        assert "inside the repository" in locate().error
        assert name not in {seen.name for seen in hub.seen}
    hub.publish(MODEL)
    for header in ["X-Linked-Etag", "X-Repo-Commit"]:
        hub.headers = {header: "../../../x"}
        assert "has no valid" in locate().error
    assert all(locate.cache in path.parents for path in locate.home.rglob("*") if not path.is_dir())


def test_unwritable_cache(locate):
    (locate.home / "file").touch()
    assert "file" in locate(HF_HUB_CACHE=locate.home / "file").error.split("cannot use")[1]


def test_cache_is_shared_with_huggingface_hub(locate, hub, tmp_path):
    from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

    ours = locate().folder
    assert Path(snapshot_download(REPOSITORY, cache_dir=locate.cache, local_files_only=True)) == ours
    scan = scan_cache_dir(locate.cache)
    assert not scan.warnings and [set(repository.refs) for repository in scan.repos] == [{"main"}]

    theirs = tmp_path / "theirs"
    for name in MODEL:
        hf_hub_download(REPOSITORY, name, cache_dir=theirs, endpoint=hub.url(hub.front), token=False)
    assert contents(locate(HF_HUB_CACHE=theirs, HF_HUB_OFFLINE=1).folder) == MODEL
    online = locate(HF_HUB_CACHE=theirs)
    assert contents(online.folder) == MODEL and not online.progress and not online.log
    assert set(os.listdir(theirs / "models--acme--tiny/blobs")) == set(os.listdir(locate.blobs))


def test_real_hub(locate, hub_model):
    from huggingface_hub import snapshot_download

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    theirs = hub_model(name, weights=False)
    locate.environment = dict(os.environ)
    assert locate(name, weights=False, HF_HUB_CACHE=theirs.parents[2], HF_HUB_OFFLINE=1).folder == theirs
    ours = locate(name, weights=False, HF_HUB_CACHE=locate.cache).folder
    assert Path(snapshot_download(name, cache_dir=locate.cache, local_files_only=True)) == ours
    assert "tokenizer.json" in contents(ours)
    assert all((theirs / file).read_bytes() == data for file, data in contents(ours).items())
