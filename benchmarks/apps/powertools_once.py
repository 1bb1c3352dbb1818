"""Powertools Idempotency around each record of a batch, keyed by the message's id."""

import os

from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)

from benchmarks.apps import work
from benchmarks.apps.powertools import handler_for

store = DynamoDBPersistenceLayer(os.environ["JOBLANE_TABLE"], key_attr="pk", sort_key_attr="sk")
config = IdempotencyConfig(event_key_jmespath="messageId")


@idempotent_function(data_keyword_argument="record", config=config, persistence_store=store)
def greet(record):
    work.greet("", record.json_body["data"]["count"])


process = handler_for(lambda record: greet(record=record))


def handler(event, context):
    config.register_lambda_context(context)
    return process(event, context)
