"""The store, in DynamoDB."""

from __future__ import annotations

import json
import math
import time
from itertools import islice
from typing import Any

from joblane.backends.aws.clients import Clients, ServiceError
from joblane.core.ports import Item, Key, Value, as_stored
from joblane.model.message import new_id


class DynamoStore:
    def __init__(self, clients: Clients, table: str) -> None:
        self._clients = clients
        self._table = table

    def get(self, key: Key) -> Item | None:
        return _live(self._call("get_item", Key=_key(key), ConsistentRead=True).get("Item"))

    def put(self, key: Key, value: Value, expires: float) -> None:
        self._call("put_item", Item=_item(key, Item(value, new_id()), expires))

    def swap(
        self, key: Key, seen: Item | None, value: Value, expires: float
    ) -> tuple[bool, Item | None]:
        item = Item(value, new_id())
        if seen:
            condition, name, known = "#a = :a", "version", {"S": seen.version}
        else:
            # An expired item can linger for days.
            condition, name = "attribute_not_exists(pk) OR #a <= :a", "expires"
            known = {"N": str(int(time.time()))}
        try:
            self._call(
                "put_item",
                Item=_item(key, item, expires),
                ConditionExpression=condition,
                ExpressionAttributeNames={"#a": name},
                ExpressionAttributeValues={":a": known},
                ReturnValuesOnConditionCheckFailure="ALL_OLD",
            )
        except ServiceError as error:
            if error.code != "ConditionalCheckFailedException":
                raise
            found = _live(error.response.get("Item"))
            # A call that botocore retried may meet its own write.
            return bool(found and found.version == item.version), found
        return True, item

    def delete(self, key: Key) -> None:
        self._call("delete_item", Key=_key(key))

    def increment(self, key: Key, expires: float, by: int = 1) -> int:
        item = self._update(key, expires, " ADD #0 :0", {"count": {"N": str(by)}})
        return int(item["count"]["N"])

    def mark(self, key: Key, fields: Value, expires: float) -> Value:
        change = "".join(f", #{n} = if_not_exists(#{n}, :{n})" for n in range(len(fields)))
        marks = {f"_{name}": {"S": _json(value)} for name, value in fields.items()}
        return _value(self._update(key, expires, change, marks))

    def scan(self, pk: str, after: str, limit: int) -> list[tuple[str, Value]]:
        found = self._clients.pages(
            *("dynamodb", "query", "Items"),
            TableName=self._table,
            KeyConditionExpression="pk = :pk" + " AND sk > :sk" * bool(after),
            ExpressionAttributeValues={":pk": {"S": pk}} | ({":sk": {"S": after}} if after else {}),
            ConsistentRead=True,
            PaginationConfig={"PageSize": limit},
        )
        rows = ((raw["sk"]["S"], _value(raw)) for raw in found if not _expired(raw))
        return [*islice(rows, limit)]

    def _update(self, key: Key, expires: float, change: str, values: dict[str, Any]) -> Any:
        """In `change`, #0 and :0 stand for the first name and value, and so on."""
        names = {f"#{n}": name for n, name in enumerate(values)}
        numbered = {f":{n}": value for n, value in enumerate(values.values())}
        return self._call(
            "update_item",
            Key=_key(key),
            UpdateExpression=f"SET #e = :e{change}",
            ExpressionAttributeNames={"#e": "expires", **names},
            ExpressionAttributeValues={":e": {"N": str(math.ceil(expires))}, **numbered},
            ReturnValues="ALL_NEW",
        )["Attributes"]

    def _call(self, operation: str, **parameters: Any) -> Any:
        return self._clients.call("dynamodb", operation, TableName=self._table, **parameters)


def _key(key: Key) -> dict[str, Any]:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _item(key: Key, item: Item, expires: float) -> dict[str, Any]:
    return {
        **_key(key),
        "value": {"S": _json(item.value)},
        "version": {"S": item.version},
        "expires": {"N": str(math.ceil(expires))},
    }


def _live(raw: dict[str, Any] | None) -> Item | None:
    return Item(_value(raw), raw["version"]["S"]) if raw and not _expired(raw) else None


def _expired(raw: dict[str, Any]) -> bool:
    return int(raw["expires"]["N"]) <= time.time()


def _value(raw: dict[str, Any]) -> Value:
    marks = {name[1:]: json.loads(each["S"]) for name, each in raw.items() if name[0] == "_"}
    value: Value = json.loads(raw["value"]["S"]) if "value" in raw else marks
    return value


def _json(value: Any) -> str:
    return as_stored(value).decode()
