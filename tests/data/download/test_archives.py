import random

import pytest

import glmt_lobes
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.download import archives
from tests.data.download.server import serving, tar_of, zip_of

CONTENT = random.Random(0).randbytes(600_000)
FILES = {"a.tar.gz": tar_of({"x/a.bin": CONTENT}), "a.zip": zip_of({"x/a.bin": CONTENT})}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(archives, "RETRY_PAUSES", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(FILES) as server:
        yield server


def unpack(server, folder, name="a.tar.gz"):
    archives.Archives(folder / "parts", server.url).unpack(archives.zenodo_file(1, name), folder)
    return (folder / "x/a.bin").read_bytes()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "faults", [[503], ["short"], ["flipped"], ["page"], ["dropped", "no ranges"]], ids=str
)
def test_a_passing_fault_is_overcome(server, tmp_path, name, faults):
    server.faults[name] += faults
    assert unpack(server, tmp_path, name) == CONTENT
    assert len(server.requests) == 2
    assert not any((tmp_path / "parts").iterdir())


def test_dropped_connections_resume_for_as_long_as_they_get_further(server, tmp_path):
    server.faults["a.tar.gz"] += ["dropped"] * 6
    assert unpack(server, tmp_path) == CONTENT
    starts = [start for _, start in server.requests]
    assert starts == sorted(set(starts)) and len(starts) == 7


@pytest.mark.parametrize(("fault", "message"), [(404, "answered 404"), ("short", "the archive is damaged")])
def test_a_lasting_fault_is_named(server, tmp_path, fault, message):
    server.faults["a.tar.gz"] += [fault] * 3
    with pytest.raises(GlmtError, match=message):
        unpack(server, tmp_path)
    assert unpack(server, tmp_path) == CONTENT


@pytest.mark.parametrize("fetched", [1000, len(FILES["a.tar.gz"])])
def test_an_earlier_runs_bytes_are_not_fetched_again(server, tmp_path, fetched):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.tar.gz.part").write_bytes(FILES["a.tar.gz"][:fetched])
    assert unpack(server, tmp_path) == unpack(server, tmp_path) == CONTENT
    assert server.requests == [("a.tar.gz", fetched)]


def test_it_names_itself_and_waits_as_long_as_it_is_asked_to(server, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(archives.time, "sleep", waits.append)
    server.faults["a.tar.gz"] += [("Retry-After", "77"), ("Retry-After", "soon")]
    assert (unpack(server, tmp_path), waits) == (CONTENT, [0, 77, 0])
    assert server.agents == {f"glmt/{glmt_lobes.__version__}"}


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    server.files["a.tar.gz"] = tar_of({"../outside": b"x"})
    with pytest.raises(GlmtError, match="damaged"):
        unpack(server, tmp_path / "inside")
    assert not (tmp_path / "outside").exists()
