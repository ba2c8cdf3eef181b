import pytest

import genpd


@pytest.fixture(scope="module", params=["flow", "warpnet"])
def predictor(request):
    return genpd.load_predictor(request.param, device="cpu")
