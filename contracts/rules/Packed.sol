// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Standing} from "./Types.sol";

/// @notice A standing as one word: its fields in order, from the lowest byte up. That is how `Rounds` stores,
/// passes and emits it, at a fraction of a struct's gas.
library Packed {
    function pack(Standing memory standing) internal pure returns (uint256) {
        return
            uint256(standing.trust) |
            (_bit(standing.excluded) << 16) |
            (uint256(standing.strikes) << 24) |
            (uint256(standing.back) << 32) |
            (uint256(standing.cohort) << 64) |
            (_bit(standing.loose) << 80) |
            (_bit(standing.suspect) << 88) |
            (_bit(standing.muted) << 96) |
            (uint256(standing.absences) << 104) |
            (uint256(standing.harms) << 112);
    }

    function packAll(Standing[] memory standings) internal pure returns (uint256[] memory words) {
        words = new uint256[](standings.length);
        for (uint256 i; i < words.length; ++i) words[i] = pack(standings[i]);
    }

    function unpackAll(uint256[] calldata words) internal pure returns (Standing[] memory standings) {
        standings = new Standing[](words.length);
        for (uint256 i; i < words.length; ++i) {
            (Standing memory standing, uint256 word) = (standings[i], words[i]);
            standing.trust = uint16(word);
            standing.excluded = uint8(word >> 16) != 0;
            standing.strikes = uint8(word >> 24);
            standing.back = uint32(word >> 32);
            standing.cohort = uint16(word >> 64);
            standing.loose = uint8(word >> 80) != 0;
            standing.suspect = uint8(word >> 88) != 0;
            standing.muted = uint8(word >> 96) != 0;
            standing.absences = uint8(word >> 104);
            standing.harms = uint8(word >> 112);
        }
    }

    function _bit(bool flag) private pure returns (uint256) {
        return flag ? 1 : 0;
    }
}
