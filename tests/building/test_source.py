import subprocess

import pytest

from support.wheels import Buildable


@pytest.fixture
def site(tmp_path):
    return Buildable(tmp_path)


def add(site, *names):
    for name in names:
        site.write(f"src/{name}", "")


def test_everything_ships_but_tests_environments_secrets_and_what_git_ignores(site):
    wanted = {
        "lib/rates.py",
        "templates/mail.txt",
        "pkg/__init__.py",
        "pkg/keep.pem",
        ".well/known",
    }
    add(site, *wanted, "pkg/.env", ".env.prod", "pkg/server.pem", "pkg/local_settings.py")
    add(site, "tests/data.json", "pkg/test_a.py", "conftest.py", "env/pyvenv.cfg", "env/lib/x.py")
    (site.root / ".gitignore").write_text("*.pem\r\nlocal_settings.py\r\n", "utf-8-sig")
    site.write("src/pkg/.gitignore", "!keep.pem")
    site.build()
    assert site.own_files() == {"app.py", "pkg/.gitignore", *wanted}


def test_in_a_repository_all_of_gits_rules_count_and_a_tracked_file_ships(site):
    add(site, "lib/forced.py", "lib/junk.py", "mine.txt", "notes.txt")
    (site.root.parent / ".gitignore").write_text("lib/")
    site.write("../config/git/ignore", "notes.txt")
    for command in (["init", "-q"], ["add", "-f", "site/src/lib/forced.py"]):
        subprocess.run(["git", *command], cwd=site.root.parent, check=True)
    site.write("../.git/info/exclude", "mine.txt")
    site.build()
    assert site.own_files() == {"app.py", "lib/forced.py"}


def test_include_and_exclude_adjust_it(site):
    add(site, "made/api.py", "made/.env", "made/big.bin", "README.md", ".env.defaults")
    site.write("assets/logo.svg", "")
    site.write(".gitignore", "made/")
    include = '["src/made/", "assets/", ".env.defaults"]'
    site.needs(more=f'[tool.joblane]\ninclude = {include}\nexclude = ["*.md", "made/*.bin"]')
    site.build()
    assert site.own_files() == {"app.py", "made/api.py", "assets/logo.svg", ".env.defaults"}


@pytest.mark.parametrize(
    ("setting", "problem"),
    [('include = ["tempaltes/"]', "matches no file"), ('exclude = "a"', "a list of strings")],
)
def test_a_mistaken_pattern_is_an_error(site, setting, problem):
    site.needs(more=f"[tool.joblane]\n{setting}")
    assert problem in site.build(code=1)


@pytest.mark.parametrize("architecture", ["x86_64", "arm64"])
@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("import pandas", "app.py, line 1 imports pandas"),
        ("def job():\n    from lib import missing", "lib/missing.py, line 1 imports pandas"),
        ("from lib.gone import x", "imports lib.gone"),
        ("try:\n    from lib import local\nexcept ImportError: ...", "src/lib/local.py, which is"),
        ("import ab_test", "src/ab_test.py, which is left out because it is a test"),
        ("def broken(:", "app.py, line 1"),
        ("def job():\n    from lib import nothing", "imports lib.nothing"),
        ("__import__('os').environ['KEY']\nSETTINGS = 'lib.missing'", "imports pandas"),
        ("__import__('debug_' + 'toolbar')", "No module named 'debug_toolbar'"),
    ],
    ids=range(9),
)
def test_an_import_that_would_fail_is_named(site, code, problem, architecture):
    add(site, "lib/__init__.py", "lib/local.py", "ab_test.py")
    site.write("src/lib/missing.py", "import pandas")
    site.write(".gitignore", "local.py")
    site.write("src/app.py", f"{code}\nhandler = print")
    assert problem in site.build("Function", "--architecture", architecture, code=1)


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("__import__('sett' + 'ings')\nhandler = print", "src/settings.py, which is left out"),
        ("handler = open('model.bin')", "src/model.bin, which is left out"),
        ("other = print", "app has no handler"),
    ],
    ids=range(3),
)
def test_the_handler_is_really_loaded(site, code, problem):
    add(site, "settings.py", "model.bin")
    site.write(".gitignore", "settings.py\n*.bin")
    site.write("src/app.py", code)
    assert problem in site.build(code=1)


def test_imports_that_lambda_never_needs_from_the_build_pass(site):
    site.write("src/scripts/seed.py", "import faker")
    site.write("src/local.py", "")
    site.write(
        "src/app.py",
        """
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            import mypy_boto3
        try:
            import ujson, local
        except ImportError: ...
        import ddtrace.auto
        if __name__ == "__main__":
            import uvicorn
        handler = print
        """,
    )
    site.write(".gitignore", "local.py")
    site.needs(more='[tool.joblane]\nprovided = ["ddtrace"]\nexclude = ["local.py"]')
    site.build()
    assert site.own_files() == {"app.py", "scripts/seed.py"}


def test_a_missing_setting_is_reported_without_its_text_and_what_loading_wrote_stays_out(site):
    site.write("src/app.py", "open('cache', 'w')\nraise KeyError('hunter2')")
    said = site.build()
    assert "raised KeyError" in said
    assert "hunter2" not in said
    assert site.own_files() == {"app.py"}


def test_a_build_over_lambdas_size_names_the_largest_part(site):
    with open(site.write("src/models/big.bin", ""), "wb") as file:
        file.truncate(251 * 2**20)
    assert "models (251 MiB)" in site.build(code=1)


def test_a_folder_that_is_not_a_build_is_left_alone(site):
    site.write("../build/Function/thesis.txt", "mine")
    assert "not empty" in site.build(code=1)
