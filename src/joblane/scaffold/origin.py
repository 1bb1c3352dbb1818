"""Getting Joblane in a form that any checkout of a project can install."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from joblane.build.tools import uv
from joblane.declarations.errors import ConfigurationError
from joblane.infra import bundle

_WHEEL = "Wheel-Version: 1.0\nGenerator: joblane\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class Origin(NamedTuple):
    """A URL that others can reach, or else the path in the project for a `wheel`."""

    location: str
    wheel: bytes | None = None


def find_origin(given: str | None) -> Origin:
    """Without one that is `given`, use the Joblane that is running."""
    url = given or _installed_from()
    if url and "://" in url and not url.startswith(("file:", "git+file:")):
        return Origin(url)
    if not given:
        return _pack_installed()
    if given.startswith("git+file:"):
        return Origin(given)
    path = Path(url2pathname(urlsplit(given).path) if given.startswith("file:") else given)
    if not (path.is_dir() or (path.is_file() and path.suffix == ".whl")):
        raise ConfigurationError(f"--from takes a wheel, a folder or a URL, and {given!r} is none.")
    with tempfile.TemporaryDirectory() as scratch:
        if path.is_dir():
            uv("build", "--wheel", "--out-dir", scratch, cwd=path)
            [path] = Path(scratch).glob("*.whl")
        return Origin(f"{bundle.FOLDER}/{path.name}", path.read_bytes())


def _installed_from() -> str | None:
    source = json.loads(metadata.distribution("joblane").read_text("direct_url.json") or "{}")
    url, vcs = source.get("url"), source.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return f"{url}#subdirectory={source['subdirectory']}" if "subdirectory" in source else url


def _pack_installed() -> Origin:
    """The wheel or folder that it came from may be gone, or have changed since."""
    installed, package = metadata.distribution("joblane"), Path(__file__).parents[1]
    paths = sorted([*package.rglob("*.py"), package / "py.typed"])
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in paths}
    info = f"joblane-{installed.version}.dist-info"
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # With no date, so that the same code packs the same.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    name = f"joblane-{installed.version}-py3-none-any.whl"
    return Origin(f"{bundle.FOLDER}/{name}", wheel.getvalue())


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
