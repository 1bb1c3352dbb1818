from pydantic import BaseModel


class Order(BaseModel):
    to: str
    count: int
