"""A ZeroMQ connection, with its keys and the news of whether it is up."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import zmq
import zmq.auth
from zmq.utils import z85
from zmq.utils.monitor import parse_monitor_message

from ._errors import Error, silence

KeyArgument = str | os.PathLike[str] | None
_KEY_CHARACTERS = 40


def _is_key(key: bytes) -> bool:
    return len(key) == _KEY_CHARACTERS and set(key) <= set(z85.Z85CHARS)


def _read_certificate(option: str, path: str | os.PathLike[str]) -> tuple[bytes, bytes | None]:
    try:
        public, secret = zmq.auth.load_certificate(path)
    except ValueError:
        public, secret = b"", None
    if not _is_key(public):
        raise ValueError(f"{option} {path} holds no public key; expected a file from `fftctl keygen`")
    return public, secret


@dataclass(frozen=True, repr=False)
class Keys:
    server: bytes
    public: bytes
    secret: bytes


def load_keys(server_key: KeyArgument, key_file: KeyArgument) -> Keys | None:
    if server_key is None:
        if key_file is not None:
            raise ValueError("key_file needs server_key, the daemon's public key")
        return None
    server = os.fsencode(server_key)
    if Path(server_key).is_file():
        server = _read_certificate("server_key", server_key)[0]
    elif not _is_key(server):
        raise ValueError(f"server_key {server_key} is neither a file nor a Z85 key of 40 characters")
    if key_file is None:
        return Keys(server, *zmq.curve_keypair())
    if not Path(key_file).is_file():
        raise FileNotFoundError(f"key_file {key_file} is no file")
    public, secret = _read_certificate("key_file", key_file)
    if secret is None or not _is_key(secret):
        raise ValueError(f"key_file {key_file} holds no secret key; expected a .key_secret file")
    return Keys(server, public, secret)


class Connection:
    """`receive_hwm` is how many messages may wait unread; 0 sets no limit."""

    def __init__(self, kind: int, endpoint: str, keys: Keys | None, receive_hwm: int) -> None:
        self.endpoint = endpoint
        self.is_up = False
        self.was_lost = False
        #: Set once the daemon has refused this client's key, which no further try will mend.
        self.refusal: Error | None = None
        self._keys = keys
        self._turned_away = False
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        self.socket.set(zmq.LINGER, 0)
        # The windows bound what is sent.
        self.socket.set(zmq.SNDHWM, 0)
        self.socket.set(zmq.RCVHWM, receive_hwm)
        self.socket.set(zmq.IPV6, endpoint.startswith("tcp://["))
        if keys is not None:
            self.socket.set(zmq.CURVE_SERVERKEY, keys.server)
            self.socket.set(zmq.CURVE_PUBLICKEY, keys.public)
            self.socket.set(zmq.CURVE_SECRETKEY, keys.secret)
        # With a limit, unread news would stall libzmq's I/O thread.
        self._news: zmq.Socket[bytes] = self.socket.context.socket(zmq.PAIR)
        self._news.set(zmq.RCVHWM, 0)
        address = f"inproc://fftd-news-{os.urandom(8).hex()}"
        self._news.connect(address)
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_DISCONNECTED
        self.socket.monitor(address, events)
        self._poller = zmq.Poller()
        self._poller.register(self.socket, zmq.POLLIN)
        self._poller.register(self._news, zmq.POLLIN)
        try:
            self.socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise ValueError(
                f"cannot connect to {endpoint} ({error.strerror}); expected tcp://HOST:PORT or ipc://PATH"
            ) from None

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self.socket.close()
            self._news.close(linger=0)

    def receive(self) -> list[zmq.Frame] | None:
        try:
            frames = [self.socket.recv(zmq.DONTWAIT, copy=False)]
        except zmq.Again:
            return None
        while frames[-1].more:
            frames.append(self.socket.recv(copy=False))
        return frames

    def read_news(self) -> None:
        while self._news.poll(0):
            was_up = self.is_up
            event = parse_monitor_message(self._news.recv_multipart())["event"]
            self.is_up = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            self.was_lost |= not self.is_up
            self._turned_away = not self.is_up and not was_up
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH and self._keys is not None:
                self.refusal = Error(
                    f"{self.endpoint} refused the key {self._keys.public.decode()}; "
                    "give a key_file whose key is in the daemon's security.allowed_clients",
                    "unauthorized",
                )

    def wait(self, timeout: float) -> None:
        """Until there is a message or news."""
        if timeout > 0:
            self._poller.poll(math.ceil(timeout * 1000))

    def silence(self, timeout: float) -> Error:
        if not self._turned_away:
            return silence(self.endpoint, timeout)
        advice = "are server_key and key_file right" if self._keys else "does it need server_key"
        return silence(self.endpoint, timeout, f"it hangs up at once: is it fftd, and {advice}?")
