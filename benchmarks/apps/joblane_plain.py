from benchmarks.apps import work
from joblane import Router

router = Router()
handler = router.handler


@router.job
def greet(to: str, count: int) -> None:
    work.greet(to, count)
