import sys

import pytest

pytestmark = pytest.mark.skipif(sys.version_info < (3, 12), reason="Django 6 needs Python 3.12")

SETTINGS = """
    from joblane import Queue, Retry

    INSTALLED_APPS = ["blog"]
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}
    OPTIONS = {"queues": [Queue("default"), Queue("mail")], "retry": Retry(attempts=2, backoff=0)}
    TASKS = {"default": {"BACKEND": "joblane.django.JoblaneBackend", "OPTIONS": OPTIONS}}
"""
TASKS = """
    from django.db import connection
    from django.tasks import task

    @task(takes_context=True)
    def publish(context, post, draft=False):
        fresh = connection.connection is None
        connection.cursor().execute("SELECT 1")
        assert context.attempt == 2
        print("published", post, draft, fresh)

    @task(queue_name="mail")
    async def notify(to):
        print("notified", to)
"""


@pytest.fixture
def site(project):
    project.write("settings.py", SETTINGS)
    project.write("blog/__init__.py", "")
    project.write("blog/tasks.py", TASKS)
    project.write(
        "app.py", "from joblane.django import setup\nrouter = setup()\nhandler = router.handler"
    )
    project.env["DJANGO_SETTINGS_MODULE"] = "settings"
    return project


def test_tasks_are_sent_on_commit_and_run_with_fresh_connections(site):
    site.write(
        "web.py",
        """
        import contextlib, django
        django.setup()
        from django.db import transaction
        from blog.tasks import notify, publish

        with contextlib.suppress(KeyError), transaction.atomic():
            publish.enqueue("rolled back")
            raise KeyError
        with transaction.atomic():
            assert publish.enqueue("kept", draft=True).status == "READY"
        notify.enqueue("ada")
        """,
    )
    site.python("web.py")
    said = site.cli("dev", "--until-idle").stdout
    assert "published kept True True" in said
    assert "notified ada" in said
    assert "rolled" not in said
    assert "MailFunction" in site.template()["Resources"]


def test_run_after_waits_in_the_sandbox(site):
    done = site.script("""
        from datetime import timedelta
        from blog.tasks import notify
        from joblane.testing import Sandbox

        with Sandbox(router) as box:
            notify.using(run_after=box.now + timedelta(days=2)).enqueue("ada")
            print(len(box.advance(86_400)), len(box.advance(86_400)))
    """)
    assert done.stdout.split() == ["notified", "ada", "0", "1"]


MORE = """
    from django.db.models import TextChoices
    from django.tasks import task

    class Size(TextChoices):
        LARGE = "L"

    @task
    def echo(*args, **kwargs):
        return [args, kwargs]

    @task(queue_name="mail")
    def divide(by):
        return 1 / by

    @task
    def opaque():
        return object()
"""


def test_results_signals_and_arguments_are_those_of_djangos_own_backends(site):
    site.write("blog/tasks.py", MORE)
    done = site.script("""
        from django.tasks import signals
        from django.tasks.exceptions import TaskResultDoesNotExist
        from blog.tasks import *
        from joblane.testing import Sandbox

        def hear(signal, task_result, **_):
            print(task_result.status, task_result.attempts)

        signals.task_started.connect(hear), signals.task_finished.connect(hear)
        with Sandbox(router) as box:
            result = echo.enqueue({17: (2,), None: b"x"}, Size.LARGE, far=float("inf"))
            print(echo.get_result(result.id).status)
            box.drain(), result.refresh()
            print(result.return_value, result.enqueued_at <= result.finished_at)
            for failing in (divide.enqueue(0), opaque.enqueue()):
                box.drain(), failing.refresh()
                print([error.exception_class.__name__ for error in failing.errors])
            try:
                echo.get_result("unknown")
            except TaskResultDoesNotExist:
                print("unknown")
    """)
    assert done.stdout.splitlines() == [
        *("READY", "RUNNING 1", "SUCCESSFUL 1"),
        "[[{17: [2], None: 'x'}, 'L'], {'far': inf}] True",
        *("RUNNING 1", "FAILED 1", "RUNNING 1", "RUNNING 2", "FAILED 2"),
        *("['ZeroDivisionError', 'ZeroDivisionError']", "['TypeError']", "unknown"),
    ]


def test_a_task_is_dropped_by_any_rollback_and_by_a_hold(site):
    site.write("settings.py", f'{SETTINGS}    DATABASES["other"] = dict(DATABASES["default"])')
    done = site.script("""
        from contextlib import suppress
        from django.db.transaction import atomic
        from django.tasks import signals
        from blog.tasks import notify

        def hear(task_result, **_):
            print(*task_result.args)

        signals.task_enqueued.connect(hear)
        with atomic(), suppress(KeyError), atomic(using="other"):
            notify.enqueue("rolled back"), {}[0]
        with suppress(KeyError), router.hold():
            notify.enqueue("held"), {}[0]
        with router.hold(), atomic(), atomic(using="other"):
            notify.enqueue("kept")
    """)
    assert done.stdout == "kept\n"


def test_another_backends_tasks_and_their_queues_are_known_to_the_consumer(site):
    site.write("blog/tasks.py", MORE)
    site.write(
        "settings.py",
        """
        INSTALLED_APPS = ["blog"]
        TASKS = {
            "default": {"BACKEND": "django.tasks.backends.dummy.DummyBackend", "QUEUES": []},
            "jobs": {"BACKEND": "joblane.django.JoblaneBackend", "QUEUES": []},
        }
        """,
    )
    site.write("app.py", "from joblane.django import setup\nrouter = setup('jobs')")
    done = site.script("""
        print(router.handler({"job": "blog.tasks.divide", "data": {"args": [2]}})["output"])
        print(*router.registry.queues)
    """)
    assert done.stdout.splitlines()[-2:] == ["0.5", "default mail"]
