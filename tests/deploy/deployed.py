"""The files in deploy/, with a test's own addresses in place of theirs."""

import subprocess
from contextlib import contextmanager

from launcher import ROOT

DEPLOY = ROOT / "deploy"


def adapted(name, replacements):
    text = (DEPLOY / name).read_text()
    for theirs, ours in replacements.items():
        assert theirs in text
        text = text.replace(theirs, str(ours))
    return text


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
