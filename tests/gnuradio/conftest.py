from contextlib import ExitStack

import pytest
import zmq

from launcher import PATIENCE
from radio_rig import Radio


@pytest.fixture
def start_radio(start_daemon):
    """`start_radio(source, sink, **settings)` gives a Radio. A socket with no endpoint binds a free port."""
    with ExitStack() as running:

        def placed(socket):
            return socket if {"bind", "connect"} & socket.keys() else socket | {"bind": "tcp://127.0.0.1:0"}

        def start(source=None, sink=None, backend="cpu", limits=None, **settings):
            pipeline = {"size": 64, "source": placed(source or {})} | settings
            pipeline |= {} if sink is None else {"sink": placed(sink)}
            config = {
                "engine": {"backend": backend},
                "limits": limits or {},
                "pipelines": {"radio": pipeline},
            }
            radio = Radio(start_daemon(config))
            running.enter_context(radio.subscriber)
            return radio

        yield start


@pytest.fixture
def peer(start_radio):
    """`peer(zmq.PUSH, connect=endpoint)` gives a socket that is closed before the daemon stops."""
    with ExitStack() as sockets:

        def make(kind, connect=None, bind=None, **options):
            socket = sockets.enter_context(zmq.Context.instance().socket(kind))
            patient = {"linger": 0, "rcvtimeo": PATIENCE * 1000, "sndtimeo": PATIENCE * 1000}
            for name, value in (patient | {"reconnect_ivl": 10} | options).items():
                setattr(socket, name, value)
            socket.bind(bind) if bind else socket.connect(connect)
            return socket

        yield make
