import hashlib
import shutil
import subprocess

import pytest

from support.wheels import JOBLANE, RUNTIME, Buildable, library, wheel

SOURCES = '[tool.uv.sources]\njoblane = {path = "vendor/joblane-0.1.0-py3-none-any.whl"}\n'


@pytest.fixture
def site(tmp_path):
    return Buildable(tmp_path)


@pytest.fixture
def locked(site):
    """Locked at orm 1.0, after which 2.0 came out."""
    for name in ("orm", "linter"):
        wheel(site.index, name)
    site.needs("joblane", "orm", more=f'[dependency-groups]\ndev = ["linter"]\n{SOURCES}')
    site.uv("lock")
    wheel(site.index, "orm", "2.0")
    return site


def test_the_locked_version_ships_and_the_dev_group_does_not(locked):
    locked.build()
    assert locked.own_files() == {"app.py", "orm/__init__.py"}
    assert locked.shipped("orm/__init__.py").startswith("1.0")


def test_a_stale_lock_is_an_error(locked):
    locked.needs("joblane", "orm>=2", more=SOURCES)
    assert "uv lock" in locked.build(code=1)


def test_two_kinds_of_lock_are_an_error(locked):
    locked.write("poetry.lock", "")
    assert "Both uv.lock and poetry.lock" in locked.build(code=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_are_read_with_their_includes(site, encoding):
    for version in ("1.0", "2.0"):
        wheel(site.index, "orm", version)
    site.write("lists/base.txt", "orm==1.0")
    (site.root / "requirements.txt").write_text(f"-r lists/base.txt\r\n{JOBLANE}\r\n", encoding)
    site.build()
    assert site.shipped("orm/__init__.py").startswith("1.0")


def test_a_wrong_hash_is_an_error(site):
    wheel(site.index, "orm")
    wrong = hashlib.sha256(b"").hexdigest()
    site.write("requirements.txt", f"orm==1.0 --hash=sha256:{wrong}\n{JOBLANE}")
    assert "mismatch" in site.build(code=1)


def test_a_workspace_member_ships_its_siblings_latest_code(site):
    outer = site.root.parent
    library(outer / "common", "common")
    (outer / "pyproject.toml").write_text('[tool.uv.workspace]\nmembers = ["site", "common"]\n')
    site.needs("joblane", "common", more=f"{SOURCES}common = {{workspace = true}}")
    site.uv("lock")
    assert "from uv.lock" in site.build("First")
    (outer / "common/code.txt").write_text("# second")
    site.build()
    assert site.shipped("common/__init__.py") == "# second"


def test_a_local_librarys_secrets_stay_out(site):
    library(site.root / "core", "core")
    for name in (".env", "local.py", "rates.py"):
        site.write(f"core/src/core/{name}", "")
    site.write(".gitignore", "local.py")
    site.write("requirements.txt", f"{JOBLANE}\n-e ./core")
    site.build()
    assert site.own_files() == {"app.py", "core/__init__.py", "core/rates.py"}


def test_a_pure_sdist_is_built(site):
    site.sdist("old")
    site.needs(JOBLANE, "old")
    site.build()
    assert "old/__init__.py" in site.own_files()


def test_what_would_be_compiled_here_is_refused_even_from_the_cache(site):
    site.sdist("native", "linux_x86_64")
    site.needs(JOBLANE, "native")
    assert ["No wheel of native" in site.build(code=1) for _ in range(2)] == [True, True]


@pytest.mark.parametrize(("architecture", "machine"), [("x86_64", "x86_64"), ("arm64", "aarch64")])
def test_each_wheel_is_the_newest_that_lambdas_glibc_can_load(site, architecture, machine):
    offered = {"a": [17], "b": [24], "c": [17, 27, 39]}
    for name, glibcs in offered.items():
        for glibc in glibcs:
            wheel(site.index, name, platform=f"manylinux_2_{glibc}_{machine}")
    site.needs(JOBLANE, *offered, "winonly; sys_platform == 'win32'")
    site.build("Function", "--architecture", architecture)
    chosen = [site.shipped(f"{name}/__init__.py").split("_")[2] for name in offered]
    assert chosen == ["17", "24", "17" if RUNTIME == "python3.11" else "27"]


@pytest.mark.parametrize("line", ["joblane", "Joblane[cli]>=0.1", "joblane==0.1.0  # jobs"])
def test_joblane_is_not_asked_of_an_index(site, line):
    wheel(site.index, "joblane", "0.1.0")
    site.write("requirements.txt", line)
    assert "requirements.txt asks for Joblane by its bare name" in site.build(code=1)


def test_a_strangers_joblane_does_not_ship_through_another_package(site):
    wheel(site.index, "joblane", "9.0")
    wheel(site.index, "helper", needs=["joblane"])
    site.needs("helper")
    assert "Joblane is not a dependency" in site.build(code=1)
    site.uv("lock")
    assert "by its bare name" in site.build(code=1)


def test_a_project_without_joblane_is_an_error(site):
    wheel(site.index, "orm")
    site.needs("orm")
    assert "Joblane is not a dependency" in site.build(code=1)


def test_the_code_can_ask_for_its_own_version(site):
    site.write("src/app.py", "from importlib.metadata import version\nhandler = version('site')")
    assert "only read" not in site.build()


def test_functions_share_one_install_until_an_input_changes(site):
    site.build("First")
    assert "Shared the build of First" in site.build("Second")
    site.write("src/app.py", "handler = repr")
    site.build("Third")
    assert site.shipped("app.py", "Third") == "handler = repr"


def test_a_new_file_is_not_missed_by_the_shortcut_that_make_takes(site):
    def shortcut(name):
        (site.built / name).mkdir()
        options = "--runtime", RUNTIME, "--architecture", "x86_64", "--code", "src"
        command = "sh", ".joblane/share.sh", *options, "--handler", "app.handler", site.built / name
        return subprocess.run(command, cwd=site.root).returncode

    site.write("src/empty/.env", "")
    site.build("First")
    assert shortcut("Function") == 0
    assert site.own_files() == {"app.py"}
    site.write("src/empty/new.txt", "")
    assert shortcut("Third") == 1


def test_the_next_sam_build_installs_afresh(site):
    wheel(site.index, "orm")
    site.needs(JOBLANE, "orm")
    site.build("First")
    wheel(site.index, "orm", "2.0")
    shutil.rmtree(site.built)
    site.build()
    assert site.shipped("orm/__init__.py").startswith("2.0")


def test_a_producers_own_folder_and_requirements_ship_with_the_jobs(site):
    wheel(site.index, "web")
    site.write("api/routes.py", "import app, web")
    site.write("api/requirements.txt", "web")
    site.build(folders=("api", "src"))
    assert site.own_files() == {"app.py", "routes.py", "requirements.txt", "web/__init__.py"}


def test_a_producers_pin_narrows_what_the_project_leaves_open(site):
    for version in ("1.0", "2.0"):
        wheel(site.index, "orm", version)
    site.needs(JOBLANE, "orm")
    site.write("api/requirements.txt", "orm==1.0")
    site.build(folders=("api", "src"))
    assert site.shipped("orm/__init__.py").startswith("1.0")


def test_a_producers_file_may_hide_one_that_the_jobs_do_not_import(site):
    site.write("api/app.py", "import jobs\nhandler = repr")
    site.write("src/jobs.py", "")
    site.build(folders=("api", "src"))
    site.write("src/jobs.py", "import app")
    assert "api/app.py takes its place" in site.build(folders=("api", "src"), code=1)


def test_a_producer_cannot_change_a_locked_version(locked):
    locked.write("api/requirements.txt", "orm==2.0")
    assert "cannot be installed" in locked.build(folders=("api", "src"), code=1)
