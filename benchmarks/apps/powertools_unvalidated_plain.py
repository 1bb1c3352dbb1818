from benchmarks.apps import work
from benchmarks.apps.powertools import handler_for


@handler_for
def handler(record):
    data = record.json_body
    work.greet(data["to"], data["count"])
