from typing import Annotated

from joblane import BusinessError, Context, Data, Header, Permanent, Queue, Retry, Router, Schedule
from shop import services
from shop.services import Order, OrderChange, Payment

router = Router(queues=[Queue("default", timeout=60, concurrency=10), Queue("orders", fifo=True)])
handler = router.handler


@router.job("ExpireSessions", schedule=Schedule(every=60))
def expire_sessions(ctx: Context) -> None:
    """Sign out customers who have been away for half an hour."""
    ctx.logger.info("expired", extra={"count": services.expire_inactive_sessions()})


@router.job("SendWelcomeEmail", retry=Retry(attempts=8, backoff=1), timeout=20)
async def send_welcome_email(to: str, name: str = "there") -> None:
    """Greet a new customer."""
    if services.is_blocked(to):
        raise Permanent("address is blocked")
    await services.send_mail(to, f"Hello {name}, and welcome to the shop.")


@router.job("UpdateOrder", queue="orders")
def update_order(ctx: Context, change: OrderChange) -> None:
    """Apply one change to an order. Enqueue it with the order's id as its group."""
    ctx.logger.info("order updated", extra={"order": change.order_id, "status": change.status})


@router.job("ChargeOrder", once=True, track=True)
def charge_order(order: Annotated[Order, Data()]) -> Payment:
    """Take the customer's money, unless the order looks like fraud."""
    if services.looks_fraudulent(order):
        raise BusinessError("FRAUD", "the total is unusually high")
    return services.charge(order)


@router.job("ShipOrder")
def ship_order(ctx: Context, order_id: str) -> None:
    """Send a paid order to the warehouse."""
    ctx.logger.info("shipped", extra={"order": order_id})


@router.job("ReviewOrder")
def review_order(ctx: Context, order_id: str, code: Annotated[str, Header("error_code")]) -> None:
    """Hold an order for a person to look at."""
    ctx.logger.info("held for review", extra={"order": order_id, "code": code})


#: Charge an order and then ship it: `fulfil.options(key=order.order_id).enqueue(order)`.
fulfil = charge_order.options(then=ship_order, on_error={"FRAUD": review_order})


@router.job("ReindexCatalogue")
def reindex_catalogue(ctx: Context, products: int = 10_000) -> None:
    """Rebuild the search index, with one job for each product."""
    members = (index_product.prepare(product) for product in range(products))
    router.group(members, then=publish_index, key=ctx.id)


@router.job("IndexProduct")
def index_product(product: int) -> None:
    services.index_product(product)


@router.job("PublishIndex")
def publish_index(ctx: Context, done: int, dead: int) -> None:
    ctx.logger.info("index published", extra={"done": done, "dead": dead})
