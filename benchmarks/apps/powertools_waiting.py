from benchmarks.apps import work
from benchmarks.apps.order import Order
from benchmarks.apps.powertools import handler_for


@handler_for
def handler(record):
    order = Order.model_validate_json(record.body)
    work.wait_and_greet(order.to, order.count)
