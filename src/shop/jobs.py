from joblane import Context, Permanent, Queue, Retry, Router, Schedule
from shop import services
from shop.services import OrderChange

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
