import hashlib
from pathlib import Path

import pytest

from fairgate.errors import DataError
from fairgate.intake.sources import private_copy, refuse_if_changed


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("id\n1\n")
    return path


def test_what_is_read_is_what_was_hashed_whatever_happens_to_the_file(file):
    with private_copy(str(file)) as copy:
        file.write_text("id\n2\n3\n")
        assert Path(copy.path).read_text() == "id\n1\n"
        assert copy.sha256 == hashlib.sha256(b"id\n1\n").hexdigest()


def test_the_copy_is_erased(file):
    with private_copy(str(file)) as copy:
        pass
    assert not Path(copy.path).exists()


def test_a_file_that_changes_while_it_is_read_is_refused(file):
    with pytest.raises(DataError, match="changed"), refuse_if_changed(str(file)):
        file.write_text("id\n2\n3\n")
