// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Cohorts} from "./rules/Cohorts.sol";
import {Gate} from "./rules/Gate.sol";
import {Packed} from "./rules/Packed.sol";
import {Trust} from "./rules/Trust.sol";
import {Outcome, Report, Standing} from "./rules/Types.sol";

/// @title Cohorts, gate and trust
/// @notice Holds no state. `tocsin_ledger.rules` is the same in Python, and docs/gate.md gives the reasons.
/// @dev The caller sees to it that cohorts are disjoint, that every site has a standing and every cohort a verdict,
/// and that reports and ballots have the right length and number 1 to 15. Within that, no input makes a call revert.
contract Rules {
    /// @notice A standing as the one word in which every other function takes and gives it.
    function pack(Standing memory standing) external pure returns (uint256 word) {
        return Packed.pack(standing);
    }

    /// @notice The standing of a site admitted for the first time.
    function newcomer() external pure returns (uint256 word) {
        Standing memory standing;
        standing.trust = Trust.FIRST_TRUST;
        return Packed.pack(standing);
    }

    /// @notice The standings, cohorts and scorers of a round. No cohorts means that no round can start.
    /// @param sites All present sites, the resting ones included.
    function deal(
        uint32 round,
        uint8 cohortSize,
        uint256 sites,
        uint256 resting,
        bool regroup,
        uint256[] calldata words
    ) external pure returns (uint256[] memory updated, uint256[] memory cohorts, uint256 scorers) {
        Standing[] memory standings = Packed.unpackAll(words);
        (cohorts, scorers) = Cohorts.deal(round, cohortSize, sites, resting, regroup, standings);
        updated = Packed.packAll(standings);
    }

    /// @notice Each cohort's verdict and weight, and the scorers whose objections do not count.
    function judge(
        uint256[] calldata cohorts,
        uint256 opened,
        Report[] calldata reports
    ) external pure returns (uint8[] memory verdicts, uint16[] memory weights, uint256 aside) {
        return Gate.judge(cohorts.length, opened, reports);
    }

    /// @notice The candidate that becomes the model, from 1, or 0 to keep the model.
    function choose(uint256 aside, Report[] calldata ballots) external pure returns (uint8 step) {
        return Gate.choose(aside, ballots);
    }

    /// @notice For a candidate: what each cohort's sum is multiplied by, and what the total is divided by.
    function mix(
        uint256[] calldata cohorts,
        uint16[] calldata weights,
        uint8 step
    ) external pure returns (uint256[] memory coefficients, uint256 divisor) {
        return Gate.mix(cohorts, weights, step);
    }

    /// @notice The standings after a round.
    function settle(
        uint32 round,
        uint256[] calldata words,
        Outcome calldata outcome
    ) external pure returns (uint256[] memory updated) {
        Standing[] memory standings = Packed.unpackAll(words);
        Trust.settle(round, standings, outcome);
        return Packed.packAll(standings);
    }
}
