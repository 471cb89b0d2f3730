// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {ACCEPTED, HARMFUL, NO_GAIN, Report} from "./Types.sol";

/// @notice Which cohorts' sums count, and which candidate, if any, becomes the model.
/// @dev It counts scorers and never adds up their figures, so a liar weighs no more for lying harder. A score is a
/// benign level, an attack level and a byte of marks.
library Gate {
    using Sites for uint256;

    /// @dev What the scorers said of one cohort or candidate. `objectors` is a set of sites.
    struct Tally {
        uint256 worse;
        uint256 gains;
        uint256 objectors;
    }

    uint256 internal constant SCORE_BYTES = 3;
    uint256 internal constant STEPS = 4;
    uint256 internal constant BALLOT_BYTES = STEPS * SCORE_BYTES;
    uint8 private constant FLAGGED = 1;
    uint8 private constant WORSE = 2;
    bytes1 private constant ABSTAIN = 0x80;
    uint16 private constant FULL_WEIGHT = 12;
    uint16 private constant DOUBTED_WEIGHT = 6;
    bytes4 private constant STEP_QUARTERS = 0x0103060c;

    function judge(
        uint256 count,
        uint256 opened,
        Report[] calldata reports
    ) internal pure returns (uint8[] memory verdicts, uint16[] memory weights, uint256 aside) {
        (verdicts, weights) = (new uint8[](count), new uint16[](count));
        uint256[] memory items = opened.list();
        Tally[] memory tallies = new Tally[](items.length);
        for (uint256 seat; seat < reports.length; ++seat) {
            bytes calldata scores = reports[seat].scores;
            uint256 scorer = Sites.only(reports[seat].site);
            uint256 raised;
            for (uint256 i; i < items.length; ++i) {
                if (_count(tallies[i], scorer, scores, items[i])) ++raised;
            }
            if (2 * raised > items.length + 1) aside |= scorer;
        }

        for (uint256 i; i < items.length; ++i) {
            bool refused = 2 * tallies[i].worse > reports.length;
            uint16 weight = refused ? 0 : _weight(tallies[i], aside, reports.length);
            (verdicts[items[i]], weights[items[i]]) = (refused ? HARMFUL : weight == 0 ? NO_GAIN : ACCEPTED, weight);
        }
    }

    /// @dev An objection to one step holds for every longer one, so that it can only ever shorten the step.
    function choose(uint256 aside, Report[] calldata ballots) internal pure returns (uint8 chosen) {
        Tally memory tally;
        for (uint8 step = 1; step <= STEPS; ++step) {
            (tally.worse, tally.gains) = (0, 0);
            for (uint256 seat; seat < ballots.length; ++seat) {
                _count(tally, Sites.only(ballots[seat].site), ballots[seat].scores, step - 1);
            }
            uint256 allowed = step < STEPS ? ballots.length / 3 : 0;
            bool refused = 2 * tally.worse > ballots.length || (tally.objectors & ~aside).count() > allowed;
            if (!refused && 3 * tally.gains >= ballots.length) chosen = step;
        }
    }

    /// @dev The divisor takes no account of lessened weights, so that doubting every cohort is not doubting none.
    function mix(
        uint256[] calldata cohorts,
        uint16[] calldata weights,
        uint8 step
    ) internal pure returns (uint256[] memory coefficients, uint256 divisor) {
        coefficients = new uint256[](cohorts.length);
        for (uint256 i; i < cohorts.length; ++i) {
            coefficients[i] = uint256(weights[i]) * uint8(STEP_QUARTERS[step - 1]);
            if (weights[i] != 0) divisor += cohorts[i].count();
        }
        divisor = 4 * FULL_WEIGHT * (divisor == 0 ? 1 : divisor);
    }

    /// @dev One doubt slows a cohort down: an objection, or that it helps few. Both leave it out.
    function _weight(Tally memory tally, uint256 aside, uint256 scorers) private pure returns (uint16) {
        uint256 objections = (tally.objectors & ~aside).count();
        bool helps = 3 * tally.gains >= scorers;
        if (objections == 0) return helps ? FULL_WEIGHT : DOUBTED_WEIGHT;
        return helps && 3 * objections <= scorers ? DOUBTED_WEIGHT : 0;
    }

    function _count(
        Tally memory tally,
        uint256 scorer,
        bytes calldata scores,
        uint256 item
    ) private pure returns (bool objects) {
        // Levels are bytes and scorers few, so nothing here can overflow.
        unchecked {
            uint256 at = item * SCORE_BYTES;
            uint8 marks = uint8(scores[at + 2]);
            if (marks & WORSE != 0) ++tally.worse;
            // Squaring keeps the order of levels, so the two changes add up to a gain just if the levels do.
            if (_level(scores[at]) + _level(scores[at + 1]) < 0) ++tally.gains;
            objects = marks & FLAGGED != 0;
            if (objects) tally.objectors |= scorer;
        }
    }

    function _level(bytes1 raw) private pure returns (int256) {
        return raw == ABSTAIN ? int256(0) : int8(uint8(raw));
    }
}
