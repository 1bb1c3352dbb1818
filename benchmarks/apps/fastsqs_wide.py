import json
import traceback

from fastsqs import FastSQS, SQSEvent

from benchmarks.apps import work
from benchmarks.apps.basket import Basket

app = FastSQS()


class Plain(SQSEvent):
    to: str
    count: int


class Ordered(Plain):
    pass


class Awaited(Plain):
    pass


class Failing(Plain):
    pass


class Nested(SQSEvent):
    basket: Basket


async def greet(msg: Plain):
    work.greet(msg.to, msg.count)


for event in (Plain, Ordered, Awaited):
    app.route(event)(greet)


@app.route(Nested)
async def nested(msg: Nested):
    work.greet(msg.basket.order.to, msg.basket.order.count)


@app.route(Failing)
async def failing(msg: Failing):
    try:
        work.greet_and_fail_half(msg.to, msg.count)
    except Exception:
        # Its LoggingMiddleware would add two lines to every job as well.
        print(json.dumps({"exception": traceback.format_exc()}))
        raise


def handler_of(job):
    return app.handler
