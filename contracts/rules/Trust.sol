// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {HARMFUL, Outcome, SKIPPED, Standing, TRUST_SCALE} from "./Types.sol";

/// @notice The chance that a site is honest, revised by Bayes' rule after each verdict on its cohort.
library Trust {
    uint16 internal constant FIRST_TRUST = 7_000;
    uint16 internal constant PROBATION_TRUST = 2_000;
    uint256 private constant MAX_TRUST = 9_700;
    uint256 private constant MIN_TRUST = 100;
    uint256 private constant EXCLUDE_BELOW = 1_000;
    uint32 private constant EXCLUSION_ROUNDS = 16;
    uint8 private constant MISSES_ALLOWED = 2;
    uint8 private constant MAX_DOUBLINGS = 5;
    uint256 private constant HARM_IF_CLEAN = 8;
    uint256 private constant HARM_IF_POISONED = 65;

    /// @dev Changes `standings` in place.
    function settle(uint32 round, uint8 cohortSize, Standing[] memory standings, Outcome calldata outcome)
        internal
        pure
        returns (uint256[] memory)
    {
        uint256[] memory kept = new uint256[](outcome.cohorts.length);
        uint256 length = 0;
        // A lone cohort of several sites singles nobody out.
        bool telling = kept.length > 1 || cohortSize == 1;
        for (uint256 i = 0; i < kept.length; ++i) {
            uint8 verdict = telling ? outcome.verdicts[i] : SKIPPED;
            _settleCohort(round, standings, outcome, Sites.list(outcome.cohorts[i]), verdict);
            if (verdict != HARMFUL) {
                kept[length] = outcome.cohorts[i];
                ++length;
            }
        }
        return Sites.first(kept, length);
    }

    function _settleCohort(
        uint32 round,
        Standing[] memory standings,
        Outcome calldata outcome,
        uint256[] memory sites,
        uint8 verdict
    ) private pure {
        uint256[] memory before = new uint256[](sites.length);
        for (uint256 i = 0; i < sites.length; ++i) before[i] = standings[sites[i]].trust;
        for (uint256 i = 0; i < sites.length; ++i) {
            Standing memory standing = standings[sites[i]];
            bool invalid = Sites.has(outcome.invalid, sites[i]);
            uint256 trust = before[i];
            if (invalid) trust /= 2;
            else if (verdict != SKIPPED) trust = _revised(before, i, verdict == HARMFUL);
            if (trust < MIN_TRUST) trust = MIN_TRUST;
            standing.trust = uint16(trust > MAX_TRUST ? MAX_TRUST : trust);
            _attend(standing, round, Sites.has(outcome.missed, sites[i]));
            if (trust < EXCLUDE_BELOW && (invalid || verdict == HARMFUL)) _exclude(standing, round);
        }
    }

    /// @dev Blame falls on those already doubted: a trusted site beside a suspect loses little.
    function _revised(uint256[] memory trusts, uint256 own, bool harmful) private pure returns (uint256) {
        uint256 partnersHonest = TRUST_SCALE;
        for (uint256 i = 0; i < trusts.length; ++i) {
            if (i != own) partnersHonest = (partnersHonest * trusts[i]) / TRUST_SCALE;
        }
        uint256 clean = harmful ? HARM_IF_CLEAN : 100 - HARM_IF_CLEAN;
        uint256 poisoned = harmful ? HARM_IF_POISONED : 100 - HARM_IF_POISONED;
        uint256 ifHonest = trusts[own] * (partnersHonest * clean + (TRUST_SCALE - partnersHonest) * poisoned);
        uint256 ifNot = (TRUST_SCALE - trusts[own]) * TRUST_SCALE * poisoned;
        return (ifHonest * TRUST_SCALE) / (ifHonest + ifNot);
    }

    function _attend(Standing memory standing, uint32 round, bool missed) private pure {
        if (!missed) {
            standing.misses = 0;
            return;
        }
        uint8 most = MISSES_ALLOWED + MAX_DOUBLINGS;
        standing.misses = standing.misses < most ? standing.misses + 1 : most;
        if (standing.misses >= MISSES_ALLOWED) {
            standing.back = round + 1 + (uint32(2) << (standing.misses - MISSES_ALLOWED));
        }
    }

    function _exclude(Standing memory standing, uint32 round) private pure {
        uint8 doublings = standing.strikes < MAX_DOUBLINGS ? standing.strikes : MAX_DOUBLINGS;
        standing.back = round + 1 + (EXCLUSION_ROUNDS << doublings);
        standing.excluded = true;
        if (standing.strikes < type(uint8).max) ++standing.strikes;
    }
}
