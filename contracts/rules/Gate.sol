// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {ACCEPTED, HARMFUL, NO_GAIN, Report} from "./Types.sol";

/// @notice Which cohorts' sums count, and which candidate, if any, becomes the model.
/// @dev It counts scorers and never adds up their figures, so a liar weighs no more for lying harder. A score is a
/// benign level, an attack level and a byte of marks.
library Gate {
    using Sites for uint256;

    uint256 internal constant SCORE_BYTES = 3;
    uint256 internal constant STEPS = 4;
    uint256 internal constant BALLOT_BYTES = STEPS * SCORE_BYTES;
    uint8 private constant FLAGGED = 1;
    uint8 private constant WORSE = 2;
    uint256 private constant FULL_WEIGHT = 12;
    bytes4 private constant STEP_QUARTERS = 0x0103060c;

    function judge(
        uint256 count,
        uint256 opened,
        Report[] calldata reports
    ) internal pure returns (uint8[] memory verdicts, uint16[] memory weights, uint256 aside) {
        (verdicts, weights) = (new uint8[](count), new uint16[](count));
        uint256[] memory items = opened.list();
        uint256[] memory worse = new uint256[](items.length);
        uint256[] memory objectors = new uint256[](items.length);
        for (uint256 seat; seat < reports.length; ++seat) {
            bytes calldata scores = reports[seat].scores;
            uint256 scorer = Sites.only(reports[seat].site);
            uint256 raised;
            for (uint256 i; i < items.length; ++i) {
                uint8 marks = _marks(scores, items[i]);
                if (marks & WORSE != 0) ++worse[i];
                if (marks & FLAGGED != 0) (objectors[i], raised) = (objectors[i] | scorer, raised + 1);
            }
            if (2 * raised > items.length + 1) aside |= scorer;
        }

        for (uint256 i; i < items.length; ++i) {
            uint256 objections = (objectors[i] & ~aside).count();
            if (2 * worse[i] > reports.length) verdicts[items[i]] = HARMFUL;
            else if (2 * objections > reports.length) verdicts[items[i]] = NO_GAIN;
            else (verdicts[items[i]], weights[items[i]]) = (ACCEPTED, uint16(FULL_WEIGHT / (1 + objections)));
        }
    }

    /// @dev An objection to one step holds for every longer one, so that it can only ever shorten the step.
    function choose(uint256 aside, Report[] calldata ballots) internal pure returns (uint8 chosen) {
        uint256 objectors;
        for (uint8 step = 1; step <= STEPS; ++step) {
            uint256 worse;
            uint256 gains;
            for (uint256 seat; seat < ballots.length; ++seat) {
                bytes calldata scores = ballots[seat].scores;
                uint8 marks = _marks(scores, step - 1);
                if (marks & WORSE != 0) ++worse;
                if (marks & FLAGGED != 0) objectors |= Sites.only(ballots[seat].site);
                if (_change(scores, step - 1) < 0) ++gains;
            }
            uint256 allowed = ((ballots.length / 3) * (STEPS - step) + STEPS - 2) / (STEPS - 1);
            bool refused = 2 * worse > ballots.length || (objectors & ~aside).count() > allowed;
            if (!refused && 3 * gains >= ballots.length) chosen = step;
        }
    }

    function mix(
        uint256[] calldata cohorts,
        uint16[] calldata weights,
        uint8 step
    ) internal pure returns (uint256[] memory coefficients, uint256 divisor) {
        coefficients = new uint256[](cohorts.length);
        for (uint256 i; i < cohorts.length; ++i) {
            coefficients[i] = uint256(weights[i]) * uint8(STEP_QUARTERS[step - 1]);
            divisor += weights[i] * cohorts[i].count();
        }
        divisor = 4 * (divisor == 0 ? 1 : divisor);
    }

    function _marks(bytes calldata scores, uint256 item) private pure returns (uint8) {
        return uint8(scores[item * SCORE_BYTES + 2]);
    }

    function _change(bytes calldata scores, uint256 item) private pure returns (int256) {
        return _units(scores[item * SCORE_BYTES]) + _units(scores[item * SCORE_BYTES + 1]);
    }

    function _units(bytes1 raw) private pure returns (int256 level) {
        level = int8(uint8(raw));
        return level == -128 ? int256(0) : level * (level < 0 ? -level : level);
    }
}
