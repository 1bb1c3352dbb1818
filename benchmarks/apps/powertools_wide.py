from aws_lambda_powertools.utilities.batch import (
    AsyncBatchProcessor,
    EventType,
    SqsFifoPartialProcessor,
    async_process_partial_response,
)
from pydantic import BaseModel

from benchmarks.apps import work
from benchmarks.apps.basket import Basket
from benchmarks.apps.order import Order
from benchmarks.apps.powertools import handler_for, report, wrap


class Nested(BaseModel):
    basket: Basket


def plain(record):
    order = Order.model_validate_json(record.body)
    work.greet(order.to, order.count)


def nested(record):
    order = Nested.model_validate_json(record.body).basket.order
    work.greet(order.to, order.count)


async def awaited(record):
    plain(record)
    report(record)


def failing(record):
    order = Order.model_validate_json(record.body)
    work.greet_and_fail_half(order.to, order.count)


handler_of = {
    "plain": handler_for(plain),
    "nested": handler_for(nested),
    "failing": handler_for(failing),
    "ordered": handler_for(plain, SqsFifoPartialProcessor(skip_group_on_error=True)),
    "awaited": wrap(async_process_partial_response, awaited, AsyncBatchProcessor(EventType.SQS)),
}.get
