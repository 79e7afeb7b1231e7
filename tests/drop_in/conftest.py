import pytest

import ascend_kernels as ak


@pytest.fixture(autouse=True)
def _from_a_clean_slate():
    ak.stats(reset=True)
    with ak.disable():
        yield
