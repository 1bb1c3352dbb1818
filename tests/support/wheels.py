"""Tiny packages in a folder that stands in for an index, so that builds need no network."""

import inspect
import shutil
import sys
import zipfile
from pathlib import Path

from support.projects import Project

RUNTIME = f"python3.{sys.version_info.minor}"
JOBLANE = "joblane @ file:vendor/joblane-0.1.0-py3-none-any.whl"


def wheel(folder, name, version="1.0", platform="any", text="", needs=(), extras=()):
    """Write a wheel whose one package has `text`, and return its file's name."""
    info, tag = f"{name}-{version}.dist-info", f"py3-none-{platform}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    Path(folder).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(Path(folder, f"{name}-{version}-{tag}.whl"), "w") as archive:
        archive.writestr(f"{name}/__init__.py", text or f"{version} and {platform!r}")
        archive.writestr(
            f"{info}/METADATA", metadata + "".join(f"Requires-Dist: {n}\n" for n in needs)
        )
        archive.writestr(
            f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        )
        for extra in extras:
            archive.write(extra, extra.relative_to("src"))
        archive.writestr(f"{info}/RECORD", "".join(f"{n},,\n" for n in archive.namelist()))
    return f"{name}-{version}-{tag}.whl"


def library(folder, name, text="# first", platform="any"):
    """Write a package's source, with a build backend that needs nothing installed."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "code.txt").write_text(text)
    (folder / "backend.py").write_text(
        f"import zipfile\nfrom pathlib import Path\n{inspect.getsource(wheel)}\n"
        "def build_wheel(folder, *_, **__):\n"
        f"    return wheel(folder, {name!r}, '1.0', {platform!r}, open('code.txt').read(),\n"
        "        extras=Path('src').glob('*/*'))\n"
    )
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "{name}"\nversion = "1.0"\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )


class Buildable(Project):
    """Its Joblane is an empty stand-in, since a build does not run the application's."""

    def __init__(self, folder):
        super().__init__(folder / "site")
        self.index, self.built = folder / "index", folder / "build"
        self.index.mkdir()
        (folder / "uv.toml").write_text(f'no-index = true\nfind-links = ["{self.index}"]\n')
        self.env |= {"UV_CONFIG_FILE": str(folder / "uv.toml"), "UV_CACHE_DIR": str(folder / "uv")}
        self.env |= {"GIT_CONFIG_GLOBAL": "/dev/null", "XDG_CONFIG_HOME": str(folder / "config")}
        wheel(self.root / "vendor", "joblane", "0.1.0")
        self.write("src/app.py", "handler = print")
        self.needs()

    def needs(self, *requirements, more=""):
        listed = ", ".join(map(repr, requirements or [JOBLANE]))
        head = '[project]\nname = "site"\nversion = "2.5"\nrequires-python = ">=3.11"\n'
        self.write("pyproject.toml", f"{head}dependencies = [{listed}]\n{more}\n")

    def sdist(self, name, platform="any"):
        library(self.index.with_name("source") / f"{name}-1.0", name, platform=platform)
        shutil.make_archive(self.index / f"{name}-1.0", "gztar", self.index.with_name("source"))

    def uv(self, *arguments):
        self.python("-m", "uv", *arguments)

    def build(self, name="Function", *more, code=0, runtime=RUNTIME, folders=("src",)):
        """Return what the build printed."""
        options = ["--runtime", runtime, "--handler", "app.handler", *more]
        options += [word for folder in folders for word in ("--code", folder)]
        done = self.cli("build", *options, str(self.built / name), code=code)
        return done.stdout + done.stderr

    def shipped(self, path, name="Function"):
        return (self.built / name / path).read_text()

    def own_files(self):
        paths = (each for each in (self.built / "Function").rglob("*") if each.is_file())
        names = (path.relative_to(self.built / "Function").as_posix() for path in paths)
        skipped = ("joblane", "__pycache__", ".dist-info")
        return {name for name in names if not any(part in name for part in skipped)}
