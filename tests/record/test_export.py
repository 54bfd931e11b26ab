import zipfile

import pytest

from fairgate.api.standalone import verify_pack


@pytest.fixture(scope="module")
def pack(programme_at, tmp_path_factory):
    path = tmp_path_factory.mktemp("pack") / "pack.zip"
    path.write_bytes(programme_at("succeeded").record.evidence_pack(2))
    return path


def members(pack):
    with zipfile.ZipFile(pack) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_an_evidence_pack_recomputes_its_verdict(pack):
    result = verify_pack(pack)
    assert result.ok
    assert result.notes == ["The count tables of version 2 give the same verdict: pass."]


def test_an_evidence_pack_holds_no_case(pack):
    assert [name for name, content in members(pack).items() if b"2023-0-000" in content] == []


def test_an_altered_evidence_pack_is_found(pack, tmp_path):
    files = members(pack)
    files["evidence.json"] += b" "
    with zipfile.ZipFile(tmp_path / "forged.zip", "w") as forged:
        for name, content in files.items():
            forged.writestr(name, content)
    (problem,) = verify_pack(tmp_path / "forged.zip").problems
    assert problem.startswith("evidence.json is not the file")


def test_a_public_copy_of_a_signed_report_says_so(promoted):
    assert b"Approved by a reviewer on" in promoted.record.report(1, public=True)


def test_a_public_copy_of_an_unsigned_report_claims_no_approval(pending):
    assert b"Approved by a reviewer on" not in pending.record.report(1, public=True)
