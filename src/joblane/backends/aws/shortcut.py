"""A worker's two constant calls, signed and sent by botocore without the rest of its client.

That rest is a quarter of the processor time of a worker whose jobs are small.
"""

from __future__ import annotations

import json
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError

TARGETS = {
    "receive_message": "AmazonSQS.ReceiveMessage",
    "delete_message_batch": "AmazonSQS.DeleteMessageBatch",
}


def call(operation: str, session: Any, client: Any, parameters: dict[str, Any]) -> Any:
    """Return None unless it works first time. The client knows how to retry, and what to raise."""
    headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": TARGETS[operation]}
    request = AWSRequest("POST", client.meta.endpoint_url, headers, json.dumps(parameters).encode())
    try:
        credentials = session.get_credentials()
        frozen = credentials and credentials.get_frozen_credentials()
        SigV4Auth(frozen, "sqs", client.meta.region_name).add_auth(request)
        # The client's own connections, which have its proxies, certificates and timeouts.
        response = client._endpoint.http_session.send(request.prepare())
        return json.loads(response.content) if response.status_code == 200 else None
    except (BotoCoreError, ClientError, ValueError):
        return None
