// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

/// @notice The bytes of reports and ballots: for each cohort or candidate, the change in benign loss and in
/// attack loss as signed levels. Below zero is better. Every byte string of the right length means something.
library Scores {
    uint256 internal constant SCORE_BYTES = 2;
    uint256 internal constant STEPS = 3;
    int256 internal constant MAX_LEVEL = 16;
    int256 private constant ABSTAIN = -128;
    int256 private constant FLAG = 127;

    function total(bytes calldata scores, uint256 index) internal pure returns (int256) {
        int256 benign = int8(uint8(scores[SCORE_BYTES * index]));
        if (benign == FLAG) return MAX_LEVEL;
        return _clip(_level(benign) + _level(int8(uint8(scores[SCORE_BYTES * index + 1]))));
    }

    function _level(int256 raw) private pure returns (int256) {
        return raw == ABSTAIN ? int256(0) : _clip(raw);
    }

    function _clip(int256 level) private pure returns (int256) {
        if (level > MAX_LEVEL) return MAX_LEVEL;
        return level < -MAX_LEVEL ? -MAX_LEVEL : level;
    }
}
