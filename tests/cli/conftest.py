import pytest

from tests.cli.commands import Command


@pytest.fixture
def ctl(tmp_path):
    command = Command(tmp_path)
    yield command
    command.close()
