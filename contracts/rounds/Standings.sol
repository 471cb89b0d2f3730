// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Rules} from "../Rules.sol";
import {Outcome, Standing} from "../rules/Types.sol";
import {Turns} from "./Turns.sol";

/// @title What the rules remember about each site.
abstract contract Standings is Turns {
    Rules internal _rules;
    Standing[] private _standings;

    /// @param standings Each as its storage slot holds it: the fields in order, from the lowest byte up.
    event TrustUpdated(uint32 indexed round, uint256[] standings);

    function standings() external view returns (Standing[] memory) {
        return _standings;
    }

    function _settle(Outcome memory outcome) internal {
        _setStandings(_rules.settle(_round, _standings, outcome));
    }

    function _setStandings(Standing[] memory next) internal {
        uint256[] memory words = new uint256[](next.length);
        while (_standings.length < next.length) _standings.push();
        for (uint256 i; i < next.length; ++i) {
            _standings[i] = next[i];
            words[i] = _word(_standings[i]);
        }
        emit TrustUpdated(_round, words);
    }

    function _withNewcomers(uint256 sites) internal view returns (Standing[] memory all) {
        Standing[] memory known = _standings;
        uint256 count = known.length;
        if (sites >> count == 0) return known;
        while (sites >> count != 0) ++count;
        all = new Standing[](count);
        for (uint256 i; i < count; ++i) all[i] = i < known.length ? known[i] : _rules.newcomer();
    }

    function _word(Standing storage standing) private view returns (uint256 word) {
        // solhint-disable-next-line no-inline-assembly
        assembly ("memory-safe") {
            word := sload(standing.slot)
        }
    }
}
