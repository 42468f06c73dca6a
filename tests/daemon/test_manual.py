"""The client in docs/protocol.md."""

import re

from launcher import ROOT
from reference import assert_rows


def test_the_manuals_client_runs(daemon, capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.DOTALL)[1]
    assert code.count("tcp://127.0.0.1:5555") == 1
    names = {}
    exec(code.replace("tcp://127.0.0.1:5555", daemon.ingest), names)
    names["socket"].close()
    assert_rows(names["rows"], names["samples"][:, None], size=65536)
    assert re.fullmatch(r"peak in bin 1000 after \d+ ns\n", capsys.readouterr().out)
