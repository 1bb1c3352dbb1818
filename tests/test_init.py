import tomllib

from support.projects import Project


def test_a_new_project_passes_its_tests_and_runs_with_no_edit(project):
    project.cli("init", "My Jobs")
    project.root /= "My Jobs"
    [needs] = tomllib.loads((project.root / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    assert needs.startswith("joblane @ file://")
    assert "2 passed" in project.python("-m", "pytest", "-q", "-n", "2").stdout
    project.cli("synth", "--check")
    assert "tidied" in project.cli("dev", "--until-idle").stdout


def test_in_an_existing_project_it_adds_what_is_missing_and_overwrites_nothing(tmp_path):
    project = Project(tmp_path / "site")
    mine = {
        "pyproject.toml": '[project]\nname = "site"',
        "template.yaml": "mine",
        ".gitignore": "x",
    }
    for name, text in mine.items():
        project.write(name, text)
    assert 'Add "joblane @ ' in project.cli("init").stdout
    assert all((project.root / name).read_text().startswith(text) for name, text in mine.items())
    assert (project.root / "template.yaml").read_text() == "mine"
    before = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    assert "Wrote" not in project.cli("init").stdout and "Greet" in project.cli("jobs").stdout
    assert before == {path: path.read_bytes() for path in before}
