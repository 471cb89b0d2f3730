// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Gate} from "./Gate.sol";
import {Panel, Panels, Tally} from "./Panels.sol";
import {Sites} from "./Sites.sol";
import {ABSENCES, MISSED, Outcome, REGROUP, SKIPPED, Standing, TRUST_SCALE} from "./Types.sol";

/// @notice The chance that a site is honest, revised by Bayes' rule after each round.
library Trust {
    /// @dev What a round shows of one cohort. `clean` and `poisoned` are how likely that is of either, in proportion.
    struct Finding {
        uint256 clean;
        uint256 poisoned;
        bool harmful;
        bool doubtful; // grounds to regroup, but not to exclude
    }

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
        uint256 judged = 0;
        // A lone cohort of several sites singles nobody out, so there the scores change no trust.
        if (kept.length > 1 || cohortSize == 1) {
            for (uint256 i = 0; i < kept.length; ++i) {
                if (outcome.verdicts[i] != SKIPPED) judged |= 1 << i;
            }
        }
        Panel memory panel = Panels.convene(standings, outcome.reports, Sites.list(judged), 1);
        uint256 length = 0;
        for (uint256 i = 0; i < kept.length; ++i) {
            Finding memory finding = Finding(1, 1, false, false);
            if (Sites.has(judged, i)) _find(finding, round, Panels.tally(panel, i));
            _settleCohort(round, standings, outcome, Sites.list(outcome.cohorts[i]), finding, panel.dissenters);
            if (!finding.harmful && !finding.doubtful) {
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

    function _find(Finding memory finding, uint32 round, Tally memory tally) private pure {
        int256 harm = Gate.harm(tally);
        finding.harmful = harm >= Gate.HARM_LIMIT;
        bool suspect = tally.median >= SUSPECT && tally.mean > SUSPECT;
        finding.doubtful = (tally.stuck && round <= SETTLING_ROUNDS) || tally.mean > Gate.CONTESTED || suspect;
        if (finding.harmful) finding.poisoned = harm >= GRAVE ? GRAVE_ODDS : HARM_ODDS;
        else if (suspect) finding.poisoned = SUSPECT_ODDS;
        else if (tally.median <= CLEAR && tally.mean <= SUSPECT && !finding.doubtful) finding.clean = CLEAR_ODDS;
    }

    function _settleCohort(
        uint32 round,
        Standing[] memory standings,
        Outcome calldata outcome,
        uint256[] memory sites,
        Finding memory finding,
        uint256 dissenters
    ) private pure {
        uint256[] memory before = new uint256[](sites.length);
        for (uint256 i = 0; i < sites.length; ++i) before[i] = standings[sites[i]].trust;
        for (uint256 i = 0; i < sites.length; ++i) {
            Standing memory standing = standings[sites[i]];
            bool invalid = Sites.has(outcome.invalid, sites[i]);
            uint256 trust = invalid
                ? before[i] / 2
                : _revised(before[i], _othersHonest(before, i), finding.clean, finding.poisoned);
            bool dissented = Sites.has(dissenters, sites[i]);
            if (dissented) trust = _revised(trust < before[i] ? trust : before[i], TRUST_SCALE, 1, DISSENT_ODDS);
            if (trust < MIN_TRUST) trust = MIN_TRUST;
            standing.trust = uint16(trust > MAX_TRUST ? MAX_TRUST : trust);
            if (finding.harmful || finding.doubtful) standing.marks |= REGROUP;
            _attend(standing, round, Sites.has(outcome.missed, sites[i]));
            if (trust < EXCLUDE_BELOW && (invalid || finding.harmful || dissented)) _exclude(standing, round);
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
