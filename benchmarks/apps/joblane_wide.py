from benchmarks.apps import work
from benchmarks.apps.basket import Basket
from joblane import Permanent, Queue, Router

router = Router(queues=[Queue("default"), Queue("ordered", fifo=True)])


def greet(to: str, count: int) -> None:
    work.greet(to, count)


router.job("plain")(greet)
router.job("ordered", queue="ordered")(greet)
router.job("once", once=True)(greet)
router.job("tracked", track=True)(greet)


@router.job
def nested(basket: Basket) -> None:
    work.greet(basket.order.to, basket.order.count)


@router.job
async def awaited(to: str, count: int) -> None:
    work.greet(to, count)


@router.job
def failing(to: str, count: int) -> None:
    work.greet_and_fail_half(to, count)


@router.job
def doomed(to: str, count: int) -> None:
    work.greet(to, count)
    raise Permanent("address is blocked")


def handler_of(job):
    return router.handler
