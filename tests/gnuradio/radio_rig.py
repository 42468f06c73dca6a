"""A daemon with one pipeline named `radio`, and what that pipeline publishes."""

import numpy as np

from launcher import eventually
from reference import noise
from wire import Connection, Subscriber


class Radio:
    def __init__(self, daemon):
        self.daemon = daemon
        self.source, self.sink = (daemon.listeners.get(f"radio.{role}") for role in ("source", "sink"))
        self.results, self.gaps = [], []
        self.subscriber = Subscriber(daemon.publish, "radio/source/", rcvhwm=0)
        # Subscriptions take effect in order, so the probe's first row shows that both have.
        self.subscriber.socket.subscribe("adhoc/probe/")
        with Connection(daemon.ingest) as client:
            probe = client.open("probe", size=2, publish=True, backend="cpu")
            eventually(lambda: probe.send(noise(2)) and self.subscriber.socket.poll(5))
            probe.close()

    def wait(self, condition):
        while not condition():
            message = self.subscriber.receive()
            if message["stream"] == "source" and message["op"] == "result":
                assert not self.results or message["seq"] == self.results[-1]["seq"] + 1
                self.results.append(message)
            elif message["op"] == "gap":
                self.gaps.append((message["sample_index"], message["samples"], message["reason"]))
        return self

    def wait_for_rows(self, count):
        return self.wait(lambda: sum(len(result.rows) for result in self.results) >= count)

    @property
    def rows(self):
        return np.concatenate([result.rows for result in self.results])

    def per_row(self, fact):
        return [fact(result, row) for result in self.results for row in range(len(result.rows))]

    @property
    def row_indices(self):
        return self.per_row(lambda result, row: result["sample_index"] + row * result["row_step"])

    @property
    def tunings(self):
        """Each row's centre frequency and sample rate, where rows are not shifted."""
        return self.per_row(lambda result, _: (result.frequencies[0], result["sample_rate"]))

    @property
    def times_ns(self):
        def time_of(result, row):
            later = round(row * result["row_step"] * 1e9 / result["sample_rate"])
            return result["time_ns"] + later if "time_ns" in result else None

        return self.per_row(time_of)

    @property
    def rejected(self):
        return self.daemon.metric("fftd_rejected_messages_total", code="bad_message")

    def count(self, name, **labels):
        return self.daemon.metric(f"fftd_{name}_total", pipeline="radio", **labels)
