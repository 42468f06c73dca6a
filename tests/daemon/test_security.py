"""Keys, the monitor's token and the permissions of sockets, with each client."""

import json
import shutil
import stat
import subprocess

import numpy as np
import pytest
import zmq.auth

import fftd
from launcher import PATIENCE, eventually
from reference import assert_rows, noise
from wire import Connection, Subscriber

CPU = {"engine": {"backend": "cpu"}}
TOKEN = "correct-horse.42"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def keys(tmp_path_factory, bin_dir):
    """A folder in which `alice` and `bob` are allowed, and `eve` is not. Bob's keys come from pyzmq."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "alice", "eve"):
        subprocess.run([bin_dir / "fftctl", "keygen", folder / name], check=True, capture_output=True)
    (folder / "clients").mkdir()
    shutil.copy(zmq.auth.create_certificates(folder, "bob")[0], folder / "clients")
    (folder / "token").write_text(f"{TOKEN}\r\n")
    noise(4096).tofile(folder / "noise.cf32")
    return folder


@pytest.fixture(scope="module")
def run(bin_dir, keys):
    """Runs a command line in the keys' folder, and returns what it printed."""

    def run_line(line, status=0):
        program, *words = line.split()
        command = [bin_dir / program, *words]
        done = subprocess.run(command, cwd=keys, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run_line


@pytest.fixture(scope="module")
def locked(start_shared_daemon, keys):
    security = {
        "key_file": f"{keys}/server.key_secret",
        "allowed_clients": [f"{keys}/alice.key", f"{keys}/clients"],
        "token_file": f"{keys}/token",
    }
    return start_shared_daemon(CPU | {"security": security})


def public_key(keys, name):
    return zmq.auth.load_certificate(keys / f"{name}.key")[0].decode()


def curve(keys, client, server="server"):
    public, secret = zmq.auth.load_certificate(keys / f"{client}.key_secret")
    server_key = public_key(keys, server).encode()
    return {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": server_key}


def refusals(daemon, reason):
    return daemon.metric("fftd_refused_peers_total", BEARER, reason=reason)


def test_keygen_writes_what_pyzmq_reads_and_keeps_the_secret_private(run, keys):
    printed = run("fftctl keygen carol")
    public, secret = zmq.auth.load_certificate(keys / "carol.key_secret")
    assert zmq.curve_public(secret) == public
    assert zmq.auth.load_certificate(keys / "carol.key") == (public, None)
    assert stat.S_IMODE((keys / "carol.key_secret").stat().st_mode) == 0o600
    assert (public.decode() in printed, secret.decode() in printed) == (True, False)


@pytest.mark.parametrize("extension", ["key", "key_secret"])
def test_keygen_overwrites_nothing(run, tmp_path, extension):
    (tmp_path / f"old.{extension}").write_text("precious")
    assert f"old.{extension} exists" in run(f"fftctl keygen {tmp_path}/old", status=2)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("name", ["alice", "bob"])
def test_the_python_client_sends_and_subscribes_with_an_allowed_key(locked, keys, name):
    options = {"server_key": keys / "server.key", "key_file": keys / f"{name}.key_secret"}
    samples = noise(256)
    with fftd.subscribe(locked.publish, **options) as rows, fftd.Client(locked.ingest, **options) as client:
        assert_rows(client.fft(samples[:, 0])[None, None], samples, size=256)
        stream = client.open(size=256, publish=True, reply=False)
        result = eventually(lambda: (stream.write(samples[:, 0]), rows.read(timeout=0.05))[1])
        assert_rows(result.data[:1], samples, size=256)


def test_fftctl_transforms_sends_and_watches_with_an_allowed_key(run, bin_dir, locked, keys):
    flags = f"--server-key={public_key(keys, 'server')} --key-file bob.key_secret"
    settings = "--size 4096 --window rect --output complex --shift false"
    run(f"fftctl spectrum noise.cf32 {settings} -o rows.npy --server {locked.ingest} {flags}")
    assert_rows(np.load(keys / "rows.npy"), noise(4096), size=4096)
    watch = [bin_dir / "fftctl", *f"watch --json --count 1 --server {locked.publish} {flags}".split()]
    with subprocess.Popen([*watch, "--timeout", str(PATIENCE)], cwd=keys, stdout=subprocess.PIPE) as watcher:
        send = f"fftctl send noise.cf32 --server {locked.ingest} {flags}"
        eventually(lambda: run(send) and watcher.poll() is not None)
        assert json.loads(watcher.stdout.read())["topic"] == "adhoc/noise/"


@pytest.mark.parametrize(
    ("client", "server", "reason"),
    [("eve", "server", "key"), ("alice", "eve", "handshake"), (None, None, "handshake")],
    ids=["unlisted key", "wrong server key", "no key"],
)
def test_a_stranger_gets_nothing_and_is_counted(locked, keys, client, server, reason):
    options = curve(keys, client, server) if client else {}
    before = refusals(locked, reason)

    def knock():
        """A peer that is first to see that the other side uses keys leaves uncounted."""
        with Connection(locked.ingest, **options) as stranger:
            return not stranger.socket.poll(20) and refusals(locked, reason) > before

    eventually(knock)
    with (
        Connection(locked.ingest, **options) as sender,
        Subscriber(locked.publish, **options) as spy,
        Subscriber(locked.publish, **curve(keys, "bob")) as bob,
        Connection(locked.ingest, **curve(keys, "alice")) as alice,
    ):
        stream = alice.open(size=256, publish=True)
        eventually(lambda: stream.send(noise(256)) and bob.socket.poll(20))
        sender.socket.sndtimeo = 0
        with pytest.raises(zmq.Again):
            sender.send("ping")
            sender.socket.rcvtimeo = 100
            sender.receive()
        assert not spy.socket.poll(0)
    locked.wait_for_log(f"refused a peer \\({reason}")


@pytest.mark.parametrize("command", ["send noise.cf32", "watch"])
def test_fftctl_says_why_it_was_refused(run, locked, cpu_daemon, keys, command):
    listener = "publish" if command == "watch" else "ingest"
    line = f"fftctl {command} --server {locked.listeners[listener]}"
    unlisted = run(f"{line} --server-key server.key --key-file eve.key_secret", status=1)
    assert f"refused the key {public_key(keys, 'eve')}" in unlisted
    assert "give a key file" in run(f"{line} --server-key server.key", status=1)
    assert "needs keys" in run(line, status=1)
    assert "is the server key right" in run(f"{line} --server-key eve.key", status=1)
    keyless = f"fftctl {command} --server {cpu_daemon.listeners[listener]} --server-key server.key"
    assert "uses no keys" in run(keyless, status=1)


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        ({"server_key": "eve.key", "key_file": "alice.key_secret"}, "server_key"),
        ({}, "server_key"),
    ],
    ids=["wrong server key", "no key"],
)
def test_the_python_client_says_why_it_was_refused(locked, keys, names, advice):
    options = {option: keys / name for option, name in names.items()}
    with (
        pytest.raises(fftd.Error, match=advice),
        fftd.Client(locked.ingest, timeout=0.5, **options) as client,
    ):
        client.open()


def test_the_python_client_is_told_at_once_that_its_key_is_not_listed(locked, keys):
    options = {"server_key": keys / "server.key", "key_file": keys / "eve.key_secret"}
    with fftd.Client(locked.ingest, **options) as client:
        for call in (client.open, client.open, lambda: fftd.subscribe(locked.publish, **options)):
            with pytest.raises(fftd.Error) as raised:
                call()
            assert raised.value.code == "unauthorized"
            assert f"refused the key {public_key(keys, 'eve')}" in str(raised.value)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--server-key nowhere.key", "neither a file nor a Z85 key"),
        ("--server-key token", "holds no public key"),
        ("--server-key server.key --key-file alice.key", "holds no secret key"),
        ("--key-file alice.key_secret", "--server-key"),
    ],
)
def test_fftctl_refuses_a_malformed_key(run, locked, flags, words):
    assert words in run(f"fftctl send noise.cf32 --server {locked.ingest} {flags}", status=2)


def test_any_admits_every_key_and_still_encrypts(run, start_daemon, keys):
    daemon = start_daemon(
        CPU | {"security": {"key_file": f"{keys}/server.key_secret", "allowed_clients": "any"}}
    )
    run(f"fftctl send noise.cf32 --server {daemon.ingest} --server-key server.key")
    assert "needs keys" in run(f"fftctl send noise.cf32 --server {daemon.ingest}", status=1)


@pytest.mark.parametrize(
    "route",
    ["/metrics", *(f"/v1/{name}" for name in ["latency", "history", "streams", "timeline", "engine"])],
)
def test_the_monitor_needs_the_token(locked, route):
    wrong = ["", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Bearer {TOKEN.upper()}", TOKEN]
    assert {locked.get(route, {"Authorization": value})[0] for value in wrong} == {401}
    assert locked.get(route)[0] == 401
    assert locked.get(route, BEARER)[0] == locked.get(route, {"Authorization": f"bearer  {TOKEN}"})[0] == 200


def test_only_health_and_the_pages_files_are_open(locked):
    before = refusals(locked, "token")
    assert [locked.get(route)[0] for route in ("/healthz", "/readyz", "/", "/page/main.js")] == [200] * 4
    assert locked.get("/v1/spectrum?id=1")[0] == 401
    assert refusals(locked, "token") == before + 1


def test_status_sends_the_token_and_says_why_it_was_refused(run, locked):
    line = f"fftctl status --server {locked.monitor}"
    run(f"{line} --token-file token")
    assert "needs a token" in run(line, status=1)
    assert "refused the token" in run(f"{line} --token guess", status=1)


def test_neither_check_nor_the_log_shows_a_secret(run, locked, keys):
    resolved = run(f"fftd --check --config {locked.config_path}")
    (keys / "resolved.yaml").write_text(resolved)
    assert run("fftd --check --config resolved.yaml") == resolved
    secret = zmq.auth.load_certificate(keys / "server.key_secret")[1].decode()
    (keys / "inline.yaml").write_text(json.dumps({"security": {"key_file": secret}}))
    for text in (resolved, locked.log, run("fftd --check --config inline.yaml", status=2)):
        assert secret not in text
        assert TOKEN not in text


KEYED = "key_file: server.key_secret, allowed_clients: alice.key"
INGEST, MONITOR = "listen: {ingest: 'tcp://*:1'}", "listen: {monitor: '*:1'}"
SOURCE = "pipelines: {a: {source: {bind: 'tcp://*:1'}}}"


@pytest.mark.parametrize(
    ("security", "rest", "complaint"),
    [
        (KEYED, INGEST, None),
        ("token_file: token", MONITOR, None),
        ("open: true", SOURCE, None),
        ("token_file: token", INGEST, "security.key_file"),
        ("key_file: server.key_secret, allowed_clients: any", INGEST, "allowed_clients"),
        (KEYED, MONITOR, "security.token_file"),
        (KEYED, SOURCE, "open: true"),
        ("key_file: server.key_secret", "", "allowed_clients has no key"),
        ("allowed_clients: alice.key", "", "needs key_file"),
        ("key_file: server.key, allowed_clients: any", "", "holds no secret key"),
        ("key_file: server.key_secret, allowed_clients: [nobody.key]", "", "nobody.key"),
        ("token_file: alice.key", "", "one word"),
        ("token_file: noise.cf32", "", "too large"),
        ("token_file: clients", "", "cannot be read"),
        ("socket_mode: 688", "", "octal"),
    ],
)
def test_what_the_configuration_allows(run, keys, security, rest, complaint):
    (keys / "case.yaml").write_text(f"security: {{{security}}}\n{rest}")
    printed = run(f"fftd --check --config {keys}/case.yaml", status=2 if complaint else 0)
    assert (complaint or "listen:") in printed


@pytest.mark.parametrize(("security", "mode"), [({}, 0o660), ({"socket_mode": "0600"}, 0o600)])
def test_every_socket_file_gets_its_permissions(start_daemon, tmp_path_factory, security, mode):
    folder = tmp_path_factory.mktemp("ipc")
    listen = {"ingest": f"ipc://{folder}/i", "publish": f"ipc://{folder}/p", "shared_memory": f"{folder}/m"}
    radio = {"size": 16, "source": {"bind": f"ipc://{folder}/a"}, "sink": {"bind": f"ipc://{folder}/b"}}
    start_daemon(CPU | {"listen": listen, "security": security, "pipelines": {"radio": radio}})
    assert [stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()] == [mode] * 5
