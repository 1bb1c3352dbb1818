"""The store, in DynamoDB."""

from __future__ import annotations

import json
import math
import time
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

    def increment(self, key: Key, expires: float) -> int:
        return int(self._update(key, expires, " ADD #f :v", "count", {"N": "1"})["count"]["N"])

    def mark(self, key: Key, field: str, value: Any, expires: float) -> Value:
        change = ", #f = if_not_exists(#f, :v)"
        return _value(self._update(key, expires, change, f"_{field}", {"S": _json(value)}))

    def scan(self, pk: str, after: str, limit: int) -> list[tuple[str, Value]]:
        while True:
            answer = self._call(
                "query",
                KeyConditionExpression="pk = :pk" + " AND sk > :sk" * bool(after),
                ExpressionAttributeValues={":pk": {"S": pk}}
                | ({":sk": {"S": after}} if after else {}),
                ConsistentRead=True,
                Limit=limit,
            )
            rows = [(raw["sk"]["S"], _value(raw)) for raw in answer["Items"] if not _expired(raw)]
            if rows or "LastEvaluatedKey" not in answer:
                return rows
            after = answer["LastEvaluatedKey"]["sk"]["S"]

    def _update(self, key: Key, expires: float, change: str, field: str, value: Any) -> Any:
        return self._call(
            "update_item",
            Key=_key(key),
            UpdateExpression=f"SET #e = :e{change}",
            ExpressionAttributeNames={"#e": "expires", "#f": field},
            ExpressionAttributeValues={":e": {"N": str(math.ceil(expires))}, ":v": value},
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
