"""`joblane check`."""

from __future__ import annotations

from pathlib import Path

import click

from joblane.admin.check_live import check_live
from joblane.admin.check_template import check_template
from joblane.backends.aws import AwsBackend
from joblane.cli import options
from joblane.cli.target import default_to_samconfig, with_target
from joblane.cli.terminal import clean, print_json
from joblane.deploy.project import Project

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("template", required=False, type=_FILE)
@click.option("--template", "-t", "named", type=_FILE, help="The same as TEMPLATE.")
@click.option(
    "--retired", multiple=True, metavar="JOB", help="A removed job that no waiting message is for."
)
@options.as_json
@with_target
def check(
    project: Project,
    template: Path | None,
    named: Path | None,
    retired: tuple[str, ...],
    as_json: bool,
) -> None:
    """Compare the code with a TEMPLATE, or with live resources. Exits 1 on an error.

    With no template, stack or variable, it checks template.yaml.
    """
    path, own = template or named, project.root / "template.yaml"
    if not path and not isinstance(project.router.system.connect(), AwsBackend) and own.exists():
        path = own
    if not path:
        default_to_samconfig(project)
    system = project.router.system
    if path:
        findings = check_template(project, path)
    elif isinstance(backend := system.backend, AwsBackend):
        findings = check_live(system, backend, retired)
    else:
        raise click.UsageError("Local queues have nothing to check; name a template or a --stack.")
    findings = list(dict.fromkeys(findings))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for level, subject, problem, fix in findings:
            click.echo(f"{level}: {clean(subject)}: {clean(problem)}\n  Fix: {clean(fix)}")
        if not findings:
            click.echo(clean(f"No findings in {path.name if path else 'the live resources'}."))
    raise SystemExit(any(finding.level == "error" for finding in findings))
