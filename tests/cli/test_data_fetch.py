import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tocsin_detector.data.public import DATASETS, PublicFile, fetch
from tocsin_detector.errors import DetectorError
from tocsin_services.processes import free_port

CONTENT = b"0,tcp,http\n" * 1000


@pytest.fixture
def mirror(tmp_path):
    folder = tmp_path / "mirror"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


@pytest.fixture
def file(mirror):
    return PublicFile("a+.txt", f"{mirror.url}/a%2B.txt", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


def test_a_file_is_downloaded_once(mirror, file, tmp_path):
    (mirror.folder / file.name).write_bytes(CONTENT)
    assert fetch(file, tmp_path / "out")
    (mirror.folder / file.name).unlink()
    assert not fetch(file, tmp_path / "out")
    assert (tmp_path / "out" / file.name).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("served", "cause"),
    [(CONTENT[::-1], "SHA-256"), (CONTENT[:-1], "SHA-256"), (CONTENT + b"x", "larger"), (None, "HTTP 404")],
    ids=["changed", "cut", "oversized", "absent"],
)
def test_a_wrong_download_leaves_nothing(mirror, file, tmp_path, served, cause):
    if served:
        (mirror.folder / file.name).write_bytes(served)
    with pytest.raises(DetectorError, match=cause):
        fetch(file, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_a_users_file_of_the_same_name_is_kept(file, tmp_path):
    (tmp_path / file.name).write_text("mine")
    with pytest.raises(DetectorError, match="move it away"):
        fetch(file, tmp_path)
    assert (tmp_path / file.name).read_text() == "mine"


def test_a_dead_mirror_is_one_sentence_without_its_password(tocsin):
    done = tocsin("data", "fetch", "iot-23", "--mirror", f"http://me:hunter2@127.0.0.1:{free_port()}")
    assert done.returncode == 2
    assert done.stderr.startswith("tocsin: Could not download") and done.stderr.count("\n") == 1
    assert "hunter2" not in done.stderr


def test_the_command_accepts_the_real_nsl_kdd(tocsin, mirror, shared_data, tmp_path):
    for name in ("KDDTrain+.txt", "KDDTest+.txt"):
        packed = (shared_data / "nsl-kdd" / f"{name}.gz").read_bytes()
        (mirror.folder / name).write_bytes(gzip.decompress(packed))
    report = json.loads(tocsin("data", "fetch", "nsl-kdd", "--mirror", mirror.url, "--json").stdout)
    assert [(tmp_path / f["path"]).read_bytes().count(b"\n") for f in report["files"]] == [125_973, 22_544]
    again = tocsin("data", "fetch", "nsl-kdd", "--mirror", mirror.url).stdout
    assert again.count("already here") == 2 and "Tavallaee" in again and "Terms:" in again


def test_iot_23_checksums_match_the_captures_held_in_their_original_layout(mirror, shared_data, tmp_path):
    held = {path.name.removesuffix(".gz"): path for path in (shared_data / "iot-23").glob("*.labeled*")}
    files = [file for file in DATASETS["iot-23"].files if file.name in held]
    assert len(files) == 2
    for file in files:
        opener = gzip.open if held[file.name].suffix == ".gz" else open
        with opener(held[file.name], "rt") as source:  # text mode undoes one copy's CRLF line ends
            (mirror.folder / file.name).write_text(source.read())
        assert fetch(file, tmp_path / "out", mirror.url)
