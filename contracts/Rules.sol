// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Cohorts} from "./rules/Cohorts.sol";
import {Gate} from "./rules/Gate.sol";
import {Panel, Panels, Tally} from "./rules/Panels.sol";
import {Sites} from "./rules/Sites.sol";
import {Trust} from "./rules/Trust.sol";
import {Finding, Outcome, Report, Standing} from "./rules/Types.sol";

/// @title Cohorts, gate and trust
/// @notice Holds no state. `tocsin_ledger.rules` is the same in Python, and docs/gate.md gives the reasons.
/// @dev The caller sees to it that cohorts are disjoint, that every site has a standing and every cohort a finding,
/// and that reports and ballots have the right length and number at most 15. Within that, no input makes a call revert.
contract Rules {
    /// @notice A report's bytes for each cohort of the round, opened or not.
    uint256 public constant SCORE_BYTES = Panels.SCORE_BYTES;
    /// @notice The number of candidates in the commit phase.
    uint256 public constant STEPS = Gate.STEPS;
    /// @notice A whole ballot's bytes.
    uint256 public constant BALLOT_BYTES = Gate.BALLOT_BYTES;

    /// @notice The standing of a site admitted for the first time.
    function newcomer() external pure returns (Standing memory standing) {
        standing.trust = Trust.FIRST_TRUST;
    }

    /// @notice The standings, cohorts and scorers of a round. No cohorts means too few members.
    function deal(
        uint32 round,
        uint8 cohortSize,
        uint256 members,
        Standing[] memory standings,
        uint256[] calldata cohorts
    ) external pure returns (Standing[] memory updated, uint256[] memory dealt, uint256 scorers) {
        (dealt, scorers) = Cohorts.deal(round, cohortSize, members, standings, cohorts);
        updated = standings;
    }

    /// @notice Each cohort's verdict, and its weight in the mean.
    /// @dev The findings and dissenters are for `settle`. The Python reads the reports again there, which would
    /// double the gas.
    function judge(
        uint32 round,
        Standing[] memory standings,
        uint256[] calldata cohorts,
        uint256 opened,
        Report[] calldata reports
    )
        external
        pure
        returns (uint8[] memory verdicts, uint16[] memory weights, Finding[] memory findings, uint256 dissenters)
    {
        verdicts = new uint8[](cohorts.length);
        weights = new uint16[](cohorts.length);
        findings = new Finding[](cohorts.length);
        uint256[] memory items = Sites.list(opened & ~(type(uint256).max << cohorts.length));
        Panel memory panel = Panels.convene(standings, reports, items, 1);
        for (uint256 i = 0; i < items.length; ++i) {
            uint256 item = items[i];
            Tally memory tally = Panels.tally(panel, item);
            (verdicts[item], weights[item]) = Gate.judge(tally, cohorts[item], standings);
            findings[item] = Trust.find(round, tally);
        }
        dissenters = panel.dissenters;
    }

    /// @notice The candidate that improves validation most, from 1, or 0 to keep the model.
    function choose(Standing[] memory standings, Report[] calldata ballots) external pure returns (uint8 step) {
        return Gate.choose(standings, ballots);
    }

    /// @notice The standings after a round, and the cohorts that stay together.
    function settle(uint32 round, uint8 cohortSize, Standing[] memory standings, Outcome calldata outcome)
        external
        pure
        returns (Standing[] memory updated, uint256[] memory kept)
    {
        kept = Trust.settle(round, cohortSize, standings, outcome);
        updated = standings;
    }
}
