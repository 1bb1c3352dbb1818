from benchmarks.apps import work
from benchmarks.apps.order import Order
from joblane import Router

router = Router()
handler = router.handler


@router.job
def greet(order: Order) -> None:
    work.greet(order.to, order.count)
