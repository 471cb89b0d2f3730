import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tocsin_services import toolchain
from tocsin_services.errors import ServiceError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOCSIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TOCSIN_ANVIL", raising=False)
    return tmp_path / "cache"


def program(path, says=""):
    path.write_text(f"#!/bin/sh\necho '{says}'\n")
    path.chmod(0o755)
    return str(path)


def test_a_setting_comes_before_path_and_path_before_the_cache(tmp_path, monkeypatch, cache):
    monkeypatch.setenv("PATH", str(tmp_path))
    on_path = program(tmp_path / "anvil")
    assert toolchain.anvil() == [on_path]
    monkeypatch.setenv("TOCSIN_ANVIL", named := program(tmp_path / "my anvil"))
    assert toolchain.anvil() == [named]
    assert not cache.exists()


def test_a_setting_that_names_no_program_is_an_error_not_a_download(tmp_path, monkeypatch):
    monkeypatch.setenv("TOCSIN_IPFS", str(tmp_path / "absent"))
    with pytest.raises(ServiceError, match="TOCSIN_IPFS names"):
        toolchain.kubo()


def test_another_version_of_the_compiler_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TOCSIN_SOLC", program(tmp_path / "solc", "Version: 0.8.3+commit.8d00100c"))
    with pytest.raises(ServiceError, match=r"not solc 0\.8\.30"):
        toolchain.solc()


def test_an_interrupted_install_is_done_again_from_nothing(capsys):
    def interrupted(prefix):
        (prefix / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        toolchain.installed("tool", "1", interrupted)
    prefix = toolchain.installed("tool", "1", lambda prefix: (prefix / "whole").touch())
    assert (prefix / "whole").exists() and not (prefix / "half").exists()
    printed = capsys.readouterr()
    assert "Installing tool 1" in printed.err and not printed.out


def test_simultaneous_callers_share_one_finished_install():
    installs = []

    def install(prefix):
        installs.append(prefix)
        time.sleep(0.1)
        (prefix / "whole").touch()

    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: (toolchain.installed("tool", "1", install) / "whole").exists(), range(4))
    assert all(seen) and len(installs) == 1
