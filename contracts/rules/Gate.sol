// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {ACCEPTED, HARMFUL, NO_GAIN, Report} from "./Types.sol";

/// @notice Which cohorts' sums count, and which candidate, if any, becomes the model.
library Gate {
    using Sites for uint256;

    uint256 internal constant SCORE_BYTES = 3;
    uint256 internal constant STEPS = 4;
    uint256 internal constant BALLOT_BYTES = STEPS * SCORE_BYTES;
    int256 private constant HARM = 216;
    int256 private constant OFFSET = 1 << 16;

    function judge(
        uint256 count,
        uint256 opened,
        Report[] calldata reports
    ) internal pure returns (uint8[] memory verdicts, uint16[] memory weights, uint256 aside) {
        (verdicts, weights) = (new uint8[](count), new uint16[](count));
        for (uint256 i; i < count; ++i) {
            if (!opened.has(i)) continue;
            int256 loss = _median(reports, i);
            verdicts[i] = loss >= HARM ? HARMFUL : loss > 0 ? NO_GAIN : ACCEPTED;
            weights[i] = verdicts[i] == ACCEPTED ? 1 : 0;
        }
        aside = 0;
    }

    function choose(uint256, Report[] calldata ballots) internal pure returns (uint8 step) {
        int256 best;
        for (uint8 i; i < STEPS; ++i) {
            int256 loss = _median(ballots, i);
            if (loss < best) (best, step) = (loss, i + 1);
        }
    }

    function mix(
        uint256[] calldata cohorts,
        uint16[] calldata weights,
        uint8 step
    ) internal pure returns (uint256[] memory coefficients, uint256 divisor) {
        coefficients = new uint256[](cohorts.length);
        for (uint256 i; i < cohorts.length; ++i) {
            coefficients[i] = uint256(weights[i]) << step;
            divisor += weights[i] * cohorts[i].count();
        }
        divisor = (divisor == 0 ? 1 : divisor) << (STEPS - 1);
    }

    function _median(Report[] calldata reports, uint256 item) private pure returns (int256) {
        uint256[] memory keys = new uint256[](reports.length);
        for (uint256 i; i < keys.length; ++i) {
            bytes calldata scores = reports[i].scores;
            keys[i] = uint256(OFFSET + _units(scores[item * SCORE_BYTES]) + _units(scores[item * SCORE_BYTES + 1]));
        }
        Sites.sort(keys);
        return int256(keys[(keys.length - 1) / 2]) - OFFSET;
    }

    function _units(bytes1 raw) private pure returns (int256 level) {
        level = int8(uint8(raw));
        return level == -128 ? int256(0) : level * (level < 0 ? -level : level);
    }
}
