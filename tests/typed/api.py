"""Checked by mypy and pyright. Each line that ends in "wrong" must be an error, and no other."""

from typing import assert_type

from joblane import Context, Handle, Retry, Router

router = Router()


@router.job("Greet", retry=Retry(attempts=2))
def greet(ctx: Context, to: str, times: int = 1) -> str:
    return to * times * ctx.attempt


@router.job
async def count(items: list[int]) -> int:
    return len(items)


class Resize:
    async def perform(self, ctx: Context, width: int) -> float:
        return width / ctx.attempt


# mypy does not apply the type of a class decorator.
resize = router.job(queue="default")(Resize)


async def use(ctx: Context) -> None:
    assert_type(greet.enqueue(to="a"), Handle[str])
    assert_type(greet.options(delay=5).enqueue("a", 2), Handle[str])
    assert_type(await count.aenqueue(items=[1]), Handle[int])
    assert_type(count.enqueue_many([{"items": []}]), list[Handle[int]])
    assert_type(resize.enqueue(width=1), Handle[float])
    assert_type(greet.options(then=count, channel=router.channel("c")).enqueue("a").result(), str)
    assert_type(await count.enqueue([]).aresult(), int)
    assert_type(greet(ctx, "a"), str)
    assert_type(await count([1]), int)
    greet.enqueue(to=1)  # wrong
    greet.enqueue()  # wrong
    greet.options(delay=5).enqueue(to="a", time=2)  # wrong
    greet.options(delay="5")  # wrong
    await count.aenqueue(items="a")  # wrong
    resize.enqueue(width="1")  # wrong
    router.job("Other", retry=3)  # wrong
