from fastsqs import FastSQS, SQSEvent

from benchmarks.apps import work

app = FastSQS()
handler = app.handler


class Greet(SQSEvent):
    to: str
    count: int


@app.route(Greet)
async def greet(msg: Greet):
    work.greet(msg.to, msg.count)
