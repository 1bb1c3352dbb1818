"""A backend whose every call may fail, half fail, or be the process's last."""

import json

from joblane import BackendError
from joblane.core.ports import Rejection

DIES, FAILS = 0.004, 0.01


class Faulty:
    """Stands for a backend or its store. Dying after a call is dying before the next step."""

    width = 1
    stage = None

    def __init__(self, process, real):
        self._process, self._real = process, real

    @property
    def store(self):
        return Faulty(self._process, self._real.store)

    def soon(self, work):
        self._process.background.append(work)

    def send(self, to, messages):
        def send(to, messages):
            for message in messages if to.dead else ():
                self._process.world.ledger.buried(json.loads(message.body), message.attributes)
            return self._real.send(to, messages)

        return self._call(self._partly, send, to, messages)

    def hide(self, source, changes):
        return self._call(self._partly, self._real.hide, source, changes)

    def delete(self, *arguments):
        if len(arguments) == 1:
            return self._call(self._real.delete, *arguments)
        return self._call(self._partly, self._real.delete, *arguments)

    def scan(self, *arguments):
        rows = self._call(self._real.scan, *arguments)
        # A fault may now touch the jobs that this process is calling from a line.
        self._process.in_hand += [entry["id"] for _, entry in rows if "id" in entry]
        return rows

    def __getattr__(self, name):
        return lambda *arguments: self._call(getattr(self._real, name), *arguments)

    def _call(self, function, *arguments):
        process = self._process
        process.may_die(DIES)
        if process.fault("failed call", FAILS):
            raise BackendError("refused")
        result = function(*arguments)
        if process.fault("lost answer", FAILS / 2):
            raise BackendError("carried out, but not answered")
        return result

    def _partly(self, function, address, entries):
        refused = {n for n in range(len(entries)) if self._process.fault("refused entry", FAILS)}
        function(address, [entry for n, entry in enumerate(entries) if n not in refused])
        return dict.fromkeys(refused, Rejection("InternalError", True))
