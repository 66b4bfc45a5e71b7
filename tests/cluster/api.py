"""The API server, through the `kubectl proxy` whose address is the program's first argument."""

import json
import sys
import threading
import urllib.request
from collections.abc import Iterable, Iterator
from typing import Any


def call(method: str, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(sys.argv[1] + path, data, {"Content-Type": "application/json"}, method=method)
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def changes(paths: Iterable[str]) -> Iterator[bool]:
    """Says at least five times a second whether anything under these paths has changed."""
    changed = threading.Event()

    def watch(path: str) -> None:
        while True:
            with urllib.request.urlopen(f"{sys.argv[1]}{path}?watch=1") as events:
                changed.set()
                for _ in events:
                    changed.set()

    watchers = [threading.Thread(target=watch, args=[path], daemon=True) for path in paths]
    for watcher in watchers:
        watcher.start()
    while all(watcher.is_alive() for watcher in watchers):
        if has_changed := changed.wait(0.2):
            changed.clear()
        yield has_changed
    sys.exit("a watch has failed")
