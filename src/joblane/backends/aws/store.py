"""The store, in DynamoDB."""

from __future__ import annotations

import json
import math
import time
from typing import Any

from joblane.backends.aws.clients import Clients, ServiceError
from joblane.declarations.message import new_id
from joblane.execution.ports import Item, Key, Value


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

    def _call(self, operation: str, **parameters: Any) -> Any:
        return self._clients.call("dynamodb", operation, TableName=self._table, **parameters)


def _key(key: Key) -> dict[str, Any]:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _item(key: Key, item: Item, expires: float) -> dict[str, Any]:
    return {
        **_key(key),
        "value": {"S": json.dumps(item.value, separators=(",", ":"))},
        "version": {"S": item.version},
        "expires": {"N": str(math.ceil(expires))},
    }


def _live(raw: dict[str, Any] | None) -> Item | None:
    if not raw or int(raw["expires"]["N"]) <= time.time():
        return None
    return Item(json.loads(raw["value"]["S"]), raw["version"]["S"])
