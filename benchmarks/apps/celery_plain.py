from urllib.parse import urlsplit

from celery import Celery

from benchmarks.apps import work


def greet_through(url):
    app = Celery(broker=f"sqs://testing:testing@{urlsplit(url).netloc}")
    app.conf.broker_transport_options = {
        "is_secure": False,
        "predefined_queues": {"celery": {"url": url}},
        "polling_interval": 0,  # Long polling alone. The default sleeps for a second when full.
    }
    app.conf.worker_prefetch_multiplier = 64  # As advised for many short tasks.
    return app.task(work.greet)
