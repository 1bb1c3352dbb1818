"""ministack and SAM CLI, kept on loopback. The benchmarks use this too."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
LOOPBACK = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    # Nothing listens here, so a call that no test expects goes nowhere.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "SAM_CLI_TELEMETRY": "0",
}


def environment(endpoint=None, **more):
    """Return this process's environment without anything that could reach AWS."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "JOBLANE_"))}
    return kept | LOOPBACK | ({"AWS_ENDPOINT_URL": endpoint} if endpoint else {}) | more


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=30, every=0.05):
    """Return `check()` once it is true."""
    give_up = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < give_up, f"still not so after {seconds} s"
        time.sleep(every)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(command, port, env, grace=1, **options):
    """Run a server, and end it with all its children."""
    options.setdefault("stdout", subprocess.DEVNULL)
    process = subprocess.Popen(
        command, env=env, stderr=subprocess.STDOUT, start_new_session=True, **options
    )
    try:
        eventually(lambda: listening(port))
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def ministack(port=None, state=None):
    """Yield a ministack's endpoint. With `state`, a folder, its queues outlive a restart."""
    port = port or free_port()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = environment(
            f"http://127.0.0.1:{port}",
            BIND_HOST="127.0.0.1",
            MINISTACK_HOST="127.0.0.1",
            GATEWAY_PORT=str(port),
            SFTP_ENABLED="0",
            IOT_MTLS_ENABLED="0",
            LAMBDA_EXECUTOR="local",
            DOCKER_HOST="unix:///nonexistent",
            TMPDIR=scratch,
            **({"PERSIST_STATE": "1", "STATE_DIR": str(state)} if state else {}),
        )
        with serving(
            [TOOLS / "ministack/bin/ministack"], port, env, 30 if state else 1, cwd=scratch
        ):
            yield f"http://127.0.0.1:{port}"


def _without_progress(text):
    return "\n".join(line for line in text.splitlines() if "Uploading to" not in line)


def sam(*arguments, cwd, endpoint=None, env=None, **more):
    """Run SAM CLI, and return what it printed."""
    with tempfile.TemporaryDirectory() as settings:
        checked = {"lastVersionCheck": time.time(), "telemetryEnabled": False}
        Path(settings, "metadata.json").write_text(json.dumps(checked))
        own = {"__SAM_CLI_APP_DIR": settings, "SAM_CLI_POLL_DELAY": "0.5", **more}
        env = (env or environment(endpoint)) | own
        done = subprocess.run(
            [TOOLS / "sam/bin/sam", *arguments], cwd=cwd, env=env, capture_output=True, text=True
        )
    assert done.returncode == 0, _without_progress(done.stdout + done.stderr)[-6000:]
    return done.stdout + done.stderr


def is_alive(pid):
    """Where /proc tells of one, a zombie counts as ended."""
    try:
        os.kill(int(pid), 0)
        return not (Path("/proc").is_dir() and ") Z " in Path(f"/proc/{pid}/stat").read_text())
    except (ProcessLookupError, FileNotFoundError):
        return False
