// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Gate} from "./Gate.sol";
import {Tally} from "./Panels.sol";
import {Sites} from "./Sites.sol";
import {ABSENCES, Finding, MISSED, Outcome, REGROUP, Standing, TRUST_SCALE} from "./Types.sol";

/// @notice The chance that a site is honest, revised by Bayes' rule after each round.
library Trust {
    uint16 internal constant FIRST_TRUST = 8_000;
    uint16 internal constant PROBATION_TRUST = 4_000;
    uint256 private constant MAX_TRUST = 9_500;
    uint256 private constant MIN_TRUST = 100;
    uint256 private constant EXCLUDE_BELOW = 1_500;
    uint32 private constant EXCLUSION_ROUNDS = 6;
    uint32 private constant REST_ROUNDS = 2;
    uint8 private constant MAX_DOUBLINGS = 5;
    uint32 private constant FORGIVE_EVERY = 64;

    uint256 private constant GRAVE_ODDS = 40;
    uint256 private constant HARM_ODDS = 8;
    uint256 private constant SUSPECT_ODDS = 3;
    uint256 private constant CLEAR_ODDS = 10;
    uint256 private constant DISSENT_ODDS = 3;
    int256 private constant GRAVE = 200;
    int256 private constant SUSPECT = 54;
    int256 private constant CLEAR = 18;
    uint32 private constant SETTLING_ROUNDS = 10;

    /// @dev Changes `standings` in place.
    function settle(uint32 round, uint8 cohortSize, Standing[] memory standings, Outcome calldata outcome)
        internal
        pure
        returns (uint256[] memory)
    {
        uint256[] memory kept = new uint256[](outcome.cohorts.length);
        // A lone cohort of several sites singles nobody out, so there the scores change no trust.
        bool telling = kept.length > 1 || cohortSize == 1;
        uint256 dissenters = telling ? outcome.dissenters : 0;
        uint256 length = 0;
        for (uint256 i = 0; i < kept.length; ++i) {
            Finding finding = telling ? outcome.findings[i] : Finding.Nothing;
            _settleCohort(round, standings, outcome, Sites.list(outcome.cohorts[i]), finding, dissenters);
            if (finding < Finding.Doubtful) {
                kept[length] = outcome.cohorts[i];
                ++length;
            }
        }
        return Sites.first(kept, length);
    }

    /// @dev Coming and going changes rosters, so each absence lasts twice as long as the one before.
    function rest(Standing memory standing, uint32 firstRound) internal pure {
        uint8 doublings = standing.marks & ABSENCES;
        if (doublings > MAX_DOUBLINGS) doublings = MAX_DOUBLINGS;
        uint32 back = firstRound + (REST_ROUNDS << doublings);
        if (back > standing.back) standing.back = back;
        standing.marks = (standing.marks & ~ABSENCES) | (doublings + 1);
    }

    function find(uint32 round, Tally memory tally) internal pure returns (Finding) {
        int256 harm = Gate.harm(tally);
        if (harm >= GRAVE) return Finding.Grave;
        if (harm >= Gate.HARM_LIMIT) return Finding.Harmful;
        if (tally.median >= SUSPECT && tally.mean > SUSPECT) return Finding.Suspect;
        if ((tally.stuck && round <= SETTLING_ROUNDS) || tally.mean > Gate.CONTESTED) return Finding.Doubtful;
        return tally.median <= CLEAR && tally.mean <= SUSPECT ? Finding.Clear : Finding.Nothing;
    }

    /// @dev How likely the finding is of a clean cohort and of a poisoned one, in proportion.
    function _likelihoods(Finding finding) private pure returns (uint256 clean, uint256 poisoned) {
        if (finding == Finding.Clear) return (CLEAR_ODDS, 1);
        if (finding == Finding.Suspect) return (1, SUSPECT_ODDS);
        if (finding == Finding.Harmful) return (1, HARM_ODDS);
        return (1, finding == Finding.Grave ? GRAVE_ODDS : 1);
    }

    function _settleCohort(
        uint32 round,
        Standing[] memory standings,
        Outcome calldata outcome,
        uint256[] memory sites,
        Finding finding,
        uint256 dissenters
    ) private pure {
        (uint256 clean, uint256 poisoned) = _likelihoods(finding);
        uint256[] memory before = new uint256[](sites.length);
        for (uint256 i = 0; i < sites.length; ++i) before[i] = standings[sites[i]].trust;
        for (uint256 i = 0; i < sites.length; ++i) {
            Standing memory standing = standings[sites[i]];
            bool invalid = Sites.has(outcome.invalid, sites[i]);
            uint256 trust = invalid ? before[i] / 2 : _revised(before[i], _othersHonest(before, i), clean, poisoned);
            bool dissented = Sites.has(dissenters, sites[i]);
            if (dissented) trust = _revised(trust < before[i] ? trust : before[i], TRUST_SCALE, 1, DISSENT_ODDS);
            if (trust < MIN_TRUST) trust = MIN_TRUST;
            standing.trust = uint16(trust > MAX_TRUST ? MAX_TRUST : trust);
            if (finding >= Finding.Doubtful) standing.marks |= REGROUP;
            _attend(standing, round, Sites.has(outcome.missed, sites[i]));
            if (trust < EXCLUDE_BELOW && (invalid || finding >= Finding.Harmful || dissented))
                _exclude(standing, round);
        }
    }

    function _othersHonest(uint256[] memory trusts, uint256 own) private pure returns (uint256 chance) {
        chance = TRUST_SCALE;
        for (uint256 i = 0; i < trusts.length; ++i) {
            if (i != own) chance = (chance * trusts[i]) / TRUST_SCALE;
        }
    }

    /// @dev Blame falls on those already doubted: a trusted site beside a suspect loses little.
    function _revised(uint256 trust, uint256 partnersHonest, uint256 clean, uint256 poisoned)
        private
        pure
        returns (uint256)
    {
        uint256 ifHonest = trust * (partnersHonest * clean + (TRUST_SCALE - partnersHonest) * poisoned);
        uint256 ifNot = (TRUST_SCALE - trust) * TRUST_SCALE * poisoned;
        return (ifHonest * TRUST_SCALE) / (ifHonest + ifNot);
    }

    /// @dev One miss may be a restart. From the second in a row, the site rests so that its partners can go on.
    function _attend(Standing memory standing, uint32 round, bool missed) private pure {
        if (!missed) {
            standing.marks &= ~MISSED;
            if (standing.marks & ABSENCES > 0 && round % FORGIVE_EVERY == 0) --standing.marks;
        } else if (standing.marks & MISSED != 0) {
            rest(standing, round + 1);
        } else {
            standing.marks |= MISSED;
        }
    }

    function _exclude(Standing memory standing, uint32 round) private pure {
        uint8 doublings = 2 * (standing.strikes < MAX_DOUBLINGS ? standing.strikes : MAX_DOUBLINGS);
        standing.back = round + 1 + (EXCLUSION_ROUNDS << doublings);
        standing.excluded = true;
        standing.marks &= ~REGROUP;
        if (standing.strikes < type(uint8).max) ++standing.strikes;
    }
}
