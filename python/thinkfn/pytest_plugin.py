"""Fixtures, which pytest finds once thinkfn is installed."""

from collections.abc import Iterator

import pytest

from .testing import FakeModel, fake_model, isolated


@pytest.fixture
def thinkfn_isolated() -> Iterator[None]:
    """Undo the test's changes to thinkfn's settings, back ends and environment variables."""
    with isolated():
        yield


@pytest.fixture
def thinkfn_model(thinkfn_isolated: None) -> Iterator[FakeModel]:
    """A FakeModel that answers every call in the test."""
    with fake_model() as model:
        yield model


def pytest_configure(config: pytest.Config) -> None:
    # Where thunc is installed too, its names for these must go on meaning its own.
    if not config.pluginmanager.has_plugin("thunc"):
        config.pluginmanager.register(_ThuncNames(), "thinkfn-as-thunc")


class _ThuncNames:
    @pytest.fixture
    def thunc_isolated(self, thinkfn_isolated: None) -> None:
        """thunc's name for `thinkfn_isolated`."""

    @pytest.fixture
    def thunc_model(self, thinkfn_model: FakeModel) -> FakeModel:
        """thunc's name for `thinkfn_model`."""
        return thinkfn_model
