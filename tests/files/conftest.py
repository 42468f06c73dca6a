import pytest

from fftctl_runner import Fftctl


@pytest.fixture
def fftctl(bin_dir, tmp_path, monkeypatch):
    """Runs fftctl, and the test itself, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    runner = Fftctl(bin_dir / "fftctl")
    yield runner
    runner.stop_all()
