"""Runs fftctl as a user would. A keyword argument stands for a flag: `sample_rate=2e6`, `iq=True`."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios
from pathlib import Path

import numpy as np

import reference
from launcher import PATIENCE, eventually


class Fftctl:
    def __init__(self, program):
        self.program = program
        self.started = []

    def command(self, *arguments, **flags):
        words = [str(self.program), *map(str, arguments)]
        for name, value in flags.items():
            words.append("--" + name.replace("_", "-"))
            if value is not True:
                words.append(str(value))
        return words

    def run(self, *arguments, status=0, piped=b"", **flags):
        done = subprocess.run(
            self.command(*arguments, **flags), input=piped, capture_output=True, timeout=PATIENCE
        )
        done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        assert done.returncode == status, done.stderr
        return done

    def start(self, words, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.started.append(subprocess.Popen(words, bufsize=0, **pipes | options))
        return self.started[-1]

    def start_on_terminal(self, words, columns=100, lines=30):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
        process = self.start(words, stdout=theirs, stderr=theirs)
        return process, Screen(ours, theirs)

    def stop_all(self):
        for process in self.started:
            with process:
                process.kill()

    def report(self, *arguments, **flags):
        return json.loads(self.run(*arguments, json=True, **flags).stdout)

    def spectrum(self, file, **flags):
        """Returns the rows and the report."""
        report = self.report("spectrum", file, out="rows.npy", **flags)
        return np.load("rows.npy"), report

    def refusal(self, *arguments, status=2, **flags):
        """Returns the message, having checked that no file was left behind."""
        before = set(Path().iterdir())
        message = self.run(*arguments, status=status, **flags).stderr
        assert set(Path().iterdir()) == before
        return message

    def assert_reads(self, file, runs, **flags):
        """Every sample of `runs` must come out of `file`, in its place. Returns the report."""
        settings = {"size": 16, "hop": 16, "window": "rect", "output": "complex", "precision": "double"}
        rows, report = self.spectrum(file, shift=False, **settings, **flags)
        reference.assert_rows(rows, runs, **settings)
        assert report["samples_in"] == sum(map(len, runs if isinstance(runs, list) else [runs]))
        return report


class Screen:
    """All that a program has written to its terminal."""

    def __init__(self, ours, theirs):
        self._ends, self._bytes = [os.fdopen(end, "rb", buffering=0) for end in (ours, theirs)], b""

    @property
    def text(self):
        while select.select(self._ends[:1], [], [], 0)[0]:
            self._bytes += self._ends[0].read(65536)
        return self._bytes.decode(errors="replace")

    def wait_for(self, words):
        eventually(lambda: words in self.text)
        return self.text
