"""Getting Joblane in a form that any checkout of a project can install."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import re
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from joblane.build.tools import uv
from joblane.deploy import bundle
from joblane.errors import ConfigurationError

_WHEEL = "Wheel-Version: 1.0\nGenerator: joblane\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class Origin(NamedTuple):
    """A URL that others can reach, or else the path in the project for a `wheel` of a `version`."""

    location: str
    wheel: bytes | None = None
    version: str = ""


def find_origin(given: str | None) -> Origin:
    """Without one that is `given`, use the Joblane that is running."""
    url = given or _installed_from()
    if url and "://" in url and not url.startswith(("file:", "git+file:")):
        return Origin(url)
    if not given:
        # The wheel or folder that it came from may be gone, or have changed since.
        package = Path(__file__).parents[1]
        paths = [*package.rglob("*.py"), package / "py.typed"]
        files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in paths}
        return _pack(metadata.distribution("joblane"), files)
    if given.startswith("git+file:"):
        return Origin(given)
    path = Path(url2pathname(urlsplit(given).path) if given.startswith("file:") else given)
    with tempfile.TemporaryDirectory() as scratch:
        if path.is_dir():
            uv("build", "--wheel", "--out-dir", scratch, cwd=path)
            [path] = Path(scratch).glob("*.whl")
        if not (path.name.startswith("joblane-") and zipfile.is_zipfile(path)):
            raise ConfigurationError(f"--from takes Joblane's wheel, folder or URL, not {given!r}.")
        with zipfile.ZipFile(path) as wheel:
            files = {n: wheel.read(n) for n in wheel.namelist() if n.startswith("joblane/")}
        return _pack(next(iter(metadata.distributions(path=[str(path)]))), files)


def _installed_from() -> str | None:
    source = json.loads(metadata.distribution("joblane").read_text("direct_url.json") or "{}")
    url, vcs = source.get("url"), source.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return f"{url}#subdirectory={source['subdirectory']}" if "subdirectory" in source else url


def _pack(described: metadata.Distribution, code: dict[str, bytes]) -> Origin:
    """The version gets a local part. No public index takes one, so none can answer to the pin."""
    files = dict(sorted(code.items()))
    local = hashlib.sha256(b"".join(files.values())).hexdigest()[:8]
    version = f"{described.version.partition('+')[0]}+c{local}"
    info, text = f"joblane-{version}.dist-info", described.read_text("METADATA") or ""
    files[f"{info}/METADATA"] = re.sub(r"(?m)^Version: .*", f"Version: {version}", text).encode()
    files[f"{info}/entry_points.txt"] = (described.read_text("entry_points.txt") or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # With no date, so that the same code packs the same.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return Origin(f"{bundle.FOLDER}/joblane-{version}-py3-none-any.whl", wheel.getvalue(), version)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
