import pytest

from genpd.reporting.plots import Plot


@pytest.fixture
def report(genpd, monkeypatch):
    """Run `genpd report` into `out`, without drawing its plots, and return what it printed."""
    monkeypatch.setattr(Plot, "svg", lambda self: "")
    monkeypatch.setattr(Plot, "save_pdf", lambda self, path: None)

    def run(*runs):
        result = genpd("report", *(one.path for one in runs), "--out", "out")
        assert result.status == 0, result.err
        return result.out

    return run
