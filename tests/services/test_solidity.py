import json

import pytest

from tocsin_services.errors import ServiceError
from tocsin_services.solidity import ARTIFACTS, build

HEAD = "// SPDX-License-Identifier: MIT\npragma solidity 0.8.30;\n"


def write(root, name, text):
    path = root / "contracts" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEAD + text)


def test_the_check_ignores_comments_and_notices_code_and_leftovers(tmp_path):
    library = "library Step { function next(uint a) internal pure returns (uint) { return a + 1; } }"
    write(tmp_path, "maths/Step.sol", library)
    write(
        tmp_path,
        "Counter.sol",
        'import {Step} from "./maths/Step.sol";\ninterface Counts {}\n'
        "contract Counter { uint public n; function count() external { n = Step.next(n); } }",
    )
    (artifact,) = build(tmp_path)
    built = artifact.read_text()
    assert artifact.name == "Counter.json" and set(json.loads(built)) == {"abi", "bytecode", "runtime"}

    write(tmp_path, "maths/Step.sol", f"// A comment.\n{library}")
    leftover = tmp_path / ARTIFACTS / "Gone.json"
    leftover.write_text("{}")
    assert build(tmp_path, check=True) == [leftover]

    write(tmp_path, "maths/Step.sol", library.replace("+ 1", "+ 2"))
    assert build(tmp_path, ["Counter"], check=True) == [artifact]
    assert artifact.read_text() == built and leftover.exists()


def test_a_contract_too_large_for_a_chain_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("tocsin_services.solidity.MAX_RUNTIME_BYTES", 20)
    write(tmp_path, "Large.sol", "contract Large { uint public n; }")
    with pytest.raises(ServiceError, match=r"Large is \d+ bytes; a chain takes 20"):
        build(tmp_path)


def test_a_missing_contract_or_import_is_named(tmp_path):
    write(tmp_path, "A.sol", 'import "./B.sol";\ncontract A {}')
    with pytest.raises(ServiceError, match="is named C"):
        build(tmp_path, ["C"])
    with pytest.raises(ServiceError, match=r"imports B\.sol"):
        build(tmp_path, ["A"])
