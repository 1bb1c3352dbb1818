"""Stand-ins for the shop's session store, mail gateway and warehouse."""

import asyncio
import time
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

SESSION_LIFETIME = 30 * 60
_last_seen = {"ada": time.time(), "grace": time.time() - 3600}
_search_index: dict[int, float] = {}
_greylisted: set[str] = set()


class MailboxBusy(Exception):
    pass


class OrderChange(BaseModel):
    order_id: str
    status: Literal["placed", "paid", "shipped", "cancelled"]
    total: Decimal = Field(ge=0)


class Order(BaseModel):
    order_id: str
    total: Decimal = Field(ge=0)


class Payment(BaseModel):
    order_id: str
    reference: str


def looks_fraudulent(order: Order) -> bool:
    return order.total >= 5000


def charge(order: Order) -> Payment:
    return Payment(order_id=order.order_id, reference=f"pay-{order.order_id}")


def index_product(product: int) -> None:
    _search_index[product] = time.time()


def expire_inactive_sessions() -> int:
    cutoff = time.time() - SESSION_LIFETIME
    expired = [user for user, seen in _last_seen.items() if seen < cutoff]
    for user in expired:
        del _last_seen[user]
    return len(expired)


def is_blocked(address: str) -> bool:
    return address.endswith("@blocked.example")


async def send_mail(to: str, text: str) -> None:
    """Like many real servers, slow.example turns a new sender away the first time."""
    await asyncio.sleep(0.01)
    if to.endswith("@slow.example") and to not in _greylisted:
        _greylisted.add(to)
        raise MailboxBusy("451 try again later")
