// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Panel, Panels, Tally} from "./Panels.sol";
import {Sites} from "./Sites.sol";
import {ACCEPTED, HARMFUL, NO_GAIN, Report, Standing} from "./Types.sol";

/// @notice Which cohorts' sums count, and which candidate, if any, becomes the model.
/// @dev Harm is read from medians, so that blame needs a majority. Gain is read from the mean, so that one
/// site's problem counts, or else from the median, so that a minority cannot block short steps
/// that help the rest.
library Gate {
    uint256 internal constant STEPS = 4;
    uint256 internal constant BALLOT_BYTES = STEPS * Panels.SCORE_BYTES;
    int256 internal constant HARM_LIMIT = 100;
    int256 internal constant CONTESTED = 180;
    uint256 private constant BALLOT_LEEWAY = 3;
    int256 private constant LESSON_COST = 108;
    int256 private constant MAJORITY_COST = 540;
    int256 private constant HARM_LOSS = 216;
    int256 private constant PLAIN_GAIN = 36;
    int256 private constant GREAT_GAIN = 180;
    int256 private constant MOST_GAIN = 72;
    int256 private constant MARGIN_GAIN = 200;

    function judge(Tally memory tally, uint256 cohort, Standing[] memory standings)
        internal
        pure
        returns (uint8 verdict, uint16 weight)
    {
        if (harm(tally) >= HARM_LIMIT) return (HARMFUL, 0);
        if (!_gains(tally)) return (NO_GAIN, 0);
        return (ACCEPTED, _weight(tally, Sites.leastTrust(cohort, standings)));
    }

    function choose(Standing[] memory standings, Report[] calldata ballots) internal pure returns (uint8 step) {
        Panel memory panel = Panels.convene(standings, ballots, Sites.list((1 << STEPS) - 1), BALLOT_LEEWAY);
        int256 best = type(int256).max;
        for (uint8 i = 0; i < STEPS; ++i) {
            Tally memory tally = Panels.tally(panel, i);
            // One long step for a small gain elsewhere can wipe out an attack that a single site validates.
            bool overrules = tally.median < -(i == 0 ? PLAIN_GAIN : GREAT_GAIN);
            bool improves = (tally.mean < 0 || overrules) && tally.median < MAJORITY_COST;
            if (improves && tally.mean < best) (step, best) = (i + 1, tally.mean);
        }
    }

    /// @dev HARM_LIMIT at the limit. A flag counts as ten times that.
    function harm(Tally memory tally) internal pure returns (int256) {
        return tally.flagged ? 10 * HARM_LIMIT : (tally.median * HARM_LIMIT) / HARM_LOSS;
    }

    /// @dev Learning an attack, or widening the margin, may shift the threshold a little: others shift it back.
    function _gains(Tally memory tally) private pure returns (bool) {
        bool teaches = tally.attackMean < 0 && tally.mean <= LESSON_COST;
        bool helpsMost = tally.median < -PLAIN_GAIN || tally.margin < -MARGIN_GAIN;
        return tally.mean < 0 || teaches || (helpsMost && tally.mean <= CONTESTED);
    }

    function _weight(Tally memory tally, uint256 trust) private pure returns (uint16) {
        int256 gain = tally.mean > 0 ? int256(0) : -tally.mean;
        uint256 weight = (trust * uint256(PLAIN_GAIN + (gain < MOST_GAIN ? gain : MOST_GAIN))) / 100;
        return uint16(weight == 0 ? 1 : weight);
    }
}
