"""Stands in for pytest where a case's test.sh would install it and there is no network."""

import inspect
import runpy
import sys
import traceback
from pathlib import Path


def passes() -> bool:
    """Runs the plain test functions. Anything that needs pytest itself ends this without a reward."""
    tests = []
    for name, value in runpy.run_path("/tests/test_outputs.py").items():
        if name.startswith("test") and inspect.isfunction(value):
            tests.append(value)
        elif name.startswith("Test") and inspect.isclass(value):
            tests += [getattr(value(), own) for own in dir(value) if own.startswith("test")]
    if not tests or any(inspect.signature(test).parameters for test in tests):
        sys.exit("These tests need pytest.")
    for test in tests:
        try:
            test()
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            return False
    return True


sys.path.insert(0, "/tests")
Path("/logs/verifier/reward.txt").write_text("1" if passes() else "0")
