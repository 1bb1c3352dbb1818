from fastsqs import FastSQS, SQSEvent

from benchmarks.apps import work
from benchmarks.apps.order import Order

app = FastSQS()
handler = app.handler


class Greet(SQSEvent):
    order: Order


@app.route(Greet)
async def greet(msg: Greet):
    work.greet(msg.order.to, msg.order.count)
