"""An SQS stand-in that only says yes, a round trip late. A GET returns how many messages came.

It gives each message out once. An emulator would spend more processor time on a message than
the producers and workers do. As DynamoDB, it accepts every write and finds nothing.
"""

import asyncio
import contextlib
import http.client
import json
import sys

from tests.support.emulators import ROOT, environment, free_port, serving

ROUND_TRIP = 0.010
EMPTY_TABLE = {
    "putitem": {},
    "getitem": {},
    "deleteitem": {},
    "updateitem": {"Attributes": {}},
    "query": {"Items": []},
    "batchgetitem": {"Responses": {}, "UnprocessedKeys": {}},
    "batchwriteitem": {"UnprocessedItems": {}},
    "transactwriteitems": {},
}


@contextlib.contextmanager
def slow_sqs(round_trip=ROUND_TRIP):
    """Yield the endpoint, and a function that counts the distinct bodies received."""
    port = free_port()

    def received():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/")
            return json.load(connection.getresponse())

    command = [sys.executable, "-m", __name__, str(port), str(round_trip)]
    with serving(command, port, environment(), cwd=ROOT):
        yield f"http://127.0.0.1:{port}", received


async def _serve(port, round_trip):
    bodies, waiting = set(), []

    def accept(entry):
        bodies.add(entry["MessageBody"])
        id = str(len(bodies))
        waiting.append({"MessageId": id, "ReceiptHandle": id, "Body": entry["MessageBody"]})
        return {"Id": entry.get("Id"), "MessageId": id}

    def answer(operation, request):
        match operation:
            case "amazonsqs.sendmessage":
                return accept(json.loads(request))
            case "amazonsqs.sendmessagebatch":
                return {"Successful": [accept(each) for each in json.loads(request)["Entries"]]}
            case "amazonsqs.getqueueattributes":
                return {"Attributes": {"ApproximateNumberOfMessages": "0", "VisibilityTimeout": 30}}
            case "amazonsqs.receivemessage":
                count = min(json.loads(request)["MaxNumberOfMessages"], len(waiting))
                return {"Messages": [waiting.pop() for _ in range(count)]}
            case "amazonsqs.changemessagevisibilitybatch" | "amazonsqs.deletemessagebatch":
                return {"Successful": json.loads(request)["Entries"]}
            case str() if operation.startswith("dynamodb"):
                return EMPTY_TABLE[operation.partition(".")[2]]
            case None:
                return len(bodies)
        raise NotImplementedError(operation)

    async def converse(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
                headers = dict(line.split(": ", 1) for line in lines[1:-1])
                request = await reader.readexactly(int(headers.get("content-length", 0)))
                body = json.dumps(answer(headers.get("x-amz-target"), request)).encode()
                await asyncio.sleep(round_trip)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    server = await asyncio.start_server(converse, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
