import re
import subprocess

import pytest

from launcher import PATIENCE, ROOT

PAGE = (ROOT / "docs" / "cpp-client.md").read_text()


@pytest.mark.parametrize("transport", ["tcp", "shm"])
def test_the_example_prints_what_the_manual_says(bin_dir, start_daemon, tmp_path, transport):
    program = bin_dir.parent / "examples" / "find_tone"
    if not program.parent.exists():
        pytest.skip("the example is only in a build folder")
    socket = tmp_path / "s"
    daemon = start_daemon({"engine": {"backend": "cpu"}, "listen": {"shared_memory": str(socket)}})
    endpoint = daemon.ingest if transport == "tcp" else f"shm://{socket}"
    printed = subprocess.check_output([program, endpoint], text=True, timeout=PATIENCE)
    assert printed == "99.750 MHz  -6.02 dB\n100.125 MHz  -6.02 dB\n100.500 MHz  -6.02 dB\n"
    assert printed in PAGE


def test_the_manual_quotes_the_example():
    source = (ROOT / "clients" / "cpp" / "examples" / "find_tone.cpp").read_text()
    (quoted,) = re.findall(r"```cpp\n(.*?)```", PAGE, re.DOTALL)
    assert "".join(quoted.split()) in "".join(source.split())
