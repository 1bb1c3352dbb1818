"""Each in its own process, since importing a tracer is what turns it on."""

import json

from support.events import failures, record

JOBS = """
    from joblane.testing import Sandbox

    @router.job
    async def child():
        raise OSError("hunter2")

    @router.job
    def parent():
        child.enqueue()
"""
XRAY = "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1"


def test_opentelemetry_spans_are_linked_across_the_queue(project):
    project.app(JOBS)
    said = project.script("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        provider, spans = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(export.SimpleSpanProcessor(spans))
        trace.set_tracer_provider(provider)
        with Sandbox(router) as box:
            with trace.get_tracer("web").start_as_current_span("request"):
                parent.enqueue()
            box.drain()
        print("[", ",".join(span.to_json() for span in spans.get_finished_spans()), "]")
    """).stdout
    request, parent, child = json.loads(said)
    assert (parent["name"], parent["parent_id"]) == ("parent", request["context"]["span_id"])
    assert child["parent_id"] == parent["context"]["span_id"]
    assert child["status"]["status_code"] == "ERROR"
    assert "hunter2" not in said


def test_powertools_tracer_gets_a_subsegment_for_each_job(project):
    project.app(JOBS)
    said = project.script(
        """
        from aws_lambda_powertools import Tracer

        class Emitter:
            def send_entity(self, entity):
                print(entity.serialize())

        Tracer(auto_patch=False).provider.emitter = Emitter()
        with Sandbox(router) as box:
            parent.enqueue()
            box.drain()
        """,
        LAMBDA_TASK_ROOT="/var/task",
        _X_AMZN_TRACE_ID=XRAY,
    ).stdout
    parent, child = map(json.loads, said.splitlines())
    assert parent["name"] == "parent"
    assert (child["name"], child["fault"]) == ("child", True)
    assert parent["trace_id"] in XRAY


def test_context_is_passed_on_with_no_tracer_at_all(router, cloud):
    child = router.job("Child")(lambda: None)
    router.job("Parent")(lambda: child.enqueue() and None)
    sent = record("Parent")
    sent["attributes"]["AWSTraceHeader"] = XRAY
    w3c = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    sent["messageAttributes"] = {"traceparent": {"dataType": "String", "stringValue": w3c}}
    assert failures(router, sent) == []
    [entry] = cloud.made("SendMessageBatch")[0]["Entries"]
    assert XRAY[:40] in entry["MessageSystemAttributes"]["AWSTraceHeader"]["StringValue"]
    assert w3c[:35] in json.loads(entry["MessageBody"])["trace"]["traceparent"]
