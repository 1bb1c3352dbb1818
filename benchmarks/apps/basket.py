from datetime import datetime
from decimal import Decimal

from pydantic import BaseModel

from benchmarks.apps.order import Order


class Product(BaseModel):
    name: str
    price: Decimal
    tags: list[str]


class Line(BaseModel):
    product: Product
    quantity: int


class Basket(BaseModel):
    order: Order
    placed: datetime
    lines: list[Line]
