"""A child of `joblane worker`."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from functools import partial

from joblane.cli.terminal import clean, text_telemetry
from joblane.cli.worker_config import Settings, WorkerConfig
from joblane.core.telemetry import Telemetry
from joblane.deploy.project import Project
from joblane.errors import JoblaneError
from joblane.supervision.link import Link


def telemetry_for(top: Settings, usual: Telemetry) -> Telemetry:
    telemetry = text_telemetry(tracebacks=True) if top.log_format == "text" else usual
    if top.name:
        telemetry.logger.addFilter(partial(_name_worker, top.name))
    return telemetry


def main(
    link: Link, app: str, queues: Sequence[str], file: str, top: Settings, is_first: bool
) -> None:
    router = Project(app).router
    # Without a table to claim them in, every process would run every tick.
    top.schedules = top.schedules and (is_first or router.system.optional_store is not None)
    config = WorkerConfig(router.registry, top, file)
    telemetry = telemetry_for(top, router.system.telemetry)
    with router.using(overrides=config.overrides, telemetry=telemetry, witness=link) as system:
        system.backend.settle_in()
        config.worker(link, router, queues).run()


def _name_worker(name: str, record: logging.LogRecord) -> bool:
    record.worker = name
    return True


if __name__ == "__main__":
    try:
        link = Link(sys.argv[1:])
        main(link, **link.orders.settings)
    except JoblaneError as error:
        sys.exit(f"Error: {clean(error)}")
