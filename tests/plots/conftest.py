import matplotlib.pyplot as plt
import pytest

from .calls import every_model


@pytest.fixture(scope="session")
def analysed():
    return every_model()


@pytest.fixture(autouse=True)
def journal():
    with plt.rc_context({"font.size": 7}):
        yield
    plt.close("all")
