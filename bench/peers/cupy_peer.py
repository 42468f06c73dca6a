"""The benchmark's job as a pyzmq and CuPy script: cupy_peer.py SOURCE_ENDPOINT."""

import sys

import cupy  # type: ignore[import-not-found]
import numpy as np
import zmq

SIZE = 65536


def transform(block: np.ndarray) -> np.ndarray:
    spectrum: np.ndarray = cupy.fft.fft(cupy.asarray(block)).get()
    return spectrum


def serve(source_endpoint: str) -> None:
    context = zmq.Context(io_threads=2)
    source = context.socket(zmq.PULL)
    source.connect(source_endpoint)
    sink = context.socket(zmq.PUSH)
    sink.bind("tcp://127.0.0.1:*")
    transform(np.zeros(SIZE, np.complex64))  # Plans before the clock runs.
    print(f"listening: peer.sink {sink.getsockopt_string(zmq.LAST_ENDPOINT)}\nready", flush=True)
    while True:
        block = np.frombuffer(source.recv(copy=False).buffer, np.complex64)
        sink.send(transform(block).data, copy=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    serve(sys.argv[1])
