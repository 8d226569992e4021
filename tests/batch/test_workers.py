"""Real worker processes: hung, killed, orphaned, and on a cluster."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import converter
from tests.support.cluster import local_cluster

PATIENCE = 60


@contextmanager
def blocked_on_the_recipe():
    """Opening the pipe returns once a worker reads it, and that waits until the pipe is closed."""
    with Path("recipe.toml").open("w") as pipe:
        yield pipe


def workers_of(pid=None):
    children = psutil.Process(pid).children(recursive=True)
    return [x for x in children if x.status() != "zombie" and "batch.worker" in str(x.cmdline())]


def written(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".json")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def converted_alone(folder):
    converter.convert(folder, "single")
    return Path("single").read_bytes()


def test_a_model_that_hangs_times_out(batch, stuck):
    run = batch("--timeout", "0.2", "--shard", "2/3", source=stuck)
    assert (run.status, run.models["b"]["error"]["cause"]) == (1, "it timed out after 0.2 s")
    assert not workers_of()


def test_a_killed_worker_costs_only_its_model(batch, stuck):
    def kill():
        with blocked_on_the_recipe():
            workers_of()[0].kill()

    threading.Thread(target=kill, daemon=True).start()
    run = batch(source=stuck)
    assert run.statuses == {"a": "converted", "b": "failed", "c": "converted"}
    assert "its worker died with signal 9" in run.stderr
    expected = {"a.tflite": "models/a", "c.tflite": "models/deep/c"}
    assert written() == {name: converted_alone(folder) for name, folder in expected.items()}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_or_draft_outlives_the_command(stuck, ending):
    words = ["-m", "converter", "batch", stuck, "--out-dir", "out", "--jobs", "1"]
    with subprocess.Popen([sys.executable, *words]) as command, blocked_on_the_recipe():
        (worker,) = workers_of(command.pid)
        command.send_signal(ending)
        assert command.wait(PATIENCE) != 0
        assert any(has_ended(worker) for _ in range(10 * PATIENCE))
    assert list(written()) == ["a.tflite"]
    assert not list(Path("out").rglob("draft-*"))


def has_ended(process):
    """In a container, nothing may reap an orphan."""
    return not psutil.wait_procs([process], 0.1)[1] or process.status() == "zombie"


def test_a_cluster_outlives_a_killed_worker(batch, stuck):
    with local_cluster() as cluster, ThreadPoolExecutor() as threads:
        running = threads.submit(batch, "--scheduler", cluster.scheduler_address, source=stuck)
        with blocked_on_the_recipe():
            Path("plain.toml").write_text('mode = "float32"')
            Path("plain.toml").replace("recipe.toml")
            workers_of()[0].parent().kill()
        run = running.result(PATIENCE)
    assert (run.status, run.statuses["b"]) == (0, "converted")
    assert written()["a.tflite"] == converted_alone("models/a")
    assert sorted(written()) == ["a.tflite", "b.tflite", "c.tflite"]
