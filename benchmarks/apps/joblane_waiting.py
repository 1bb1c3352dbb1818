from benchmarks.apps import work
from joblane import Queue, Router

router = Router(queues=[Queue("default", concurrency=10)])
handler = router.handler


@router.job
def greet(to: str, count: int) -> None:
    work.wait_and_greet(to, count)
