from pydantic import BaseModel

from benchmarks.apps import work
from benchmarks.apps.order import Order
from benchmarks.apps.powertools import handler_for


class Greet(BaseModel):
    order: Order


@handler_for
def handler(record):
    order = Greet.model_validate_json(record.body).order
    work.greet(order.to, order.count)
