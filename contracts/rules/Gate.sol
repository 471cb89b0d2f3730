// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Scores} from "./Scores.sol";
import {Sites} from "./Sites.sol";
import {ACCEPTED, HARMFUL, NO_GAIN, Report, Standing} from "./Types.sol";

/// @notice Which cohorts' sums count, and which candidate, if any, becomes the model.
library Gate {
    int256 private constant HARM_LEVEL = 6;
    uint256 private constant TRIM_PERCENT = 20;

    function judge(Standing[] memory standings, uint256[] calldata cohorts, uint256 opened, Report[] calldata reports)
        internal
        pure
        returns (uint8[] memory verdicts, uint16[] memory weights)
    {
        verdicts = new uint8[](cohorts.length);
        weights = new uint16[](cohorts.length);
        for (uint256 i = 0; i < cohorts.length; ++i) {
            if (!Sites.has(opened, i)) continue;
            (int256 change, bool harmed) = _tally(standings, reports, i);
            if (harmed) {
                verdicts[i] = HARMFUL;
            } else if (change < 0) {
                verdicts[i] = ACCEPTED;
                uint256 least = Sites.leastTrust(cohorts[i], standings);
                weights[i] = uint16(least == 0 ? 1 : least);
            } else {
                verdicts[i] = NO_GAIN;
            }
        }
    }

    function choose(Standing[] memory standings, Report[] calldata ballots) internal pure returns (uint8 step) {
        int256 best = 0;
        for (uint8 i = 0; i < Scores.STEPS; ++i) {
            (int256 change, ) = _tally(standings, ballots, i);
            if (change < best) (step, best) = (i + 1, change);
        }
    }

    function _tally(Standing[] memory standings, Report[] calldata reports, uint256 index)
        private
        pure
        returns (int256 change, bool harmed)
    {
        uint256[] memory keys = new uint256[](reports.length);
        uint256 all = 0;
        uint256 hurt = 0;
        for (uint256 i = 0; i < keys.length; ++i) {
            int256 level = Scores.total(reports[i].scores, index);
            uint256 voice = standings[reports[i].site].trust;
            keys[i] = (uint256(level + Scores.MAX_LEVEL) << 16) | voice;
            all += voice;
            if (level >= HARM_LEVEL) hurt += voice;
        }
        Sites.sort(keys);
        uint256 low = (all * TRIM_PERCENT) / 100;
        uint256 passed = 0;
        for (uint256 i = 0; i < keys.length; ++i) {
            uint256 start = passed > low ? passed : low;
            passed += keys[i] & 0xffff;
            uint256 end = passed < all - low ? passed : all - low;
            if (end > start) change += (int256(keys[i] >> 16) - Scores.MAX_LEVEL) * int256(end - start);
        }
        harmed = 2 * hurt > all;
    }
}
