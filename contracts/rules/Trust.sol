// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {HARMFUL, Outcome, Standing, TRUST_SCALE} from "./Types.sol";

/// @notice Trust halves with each harm and comes back slowly, alike for all the sites of a cohort.
/// @dev A lone poisoner is in every harmful cohort, so no partner is ever in more of them. Only a site that has been
/// in more than all its partners is excluded for harm. So one member cannot have another excluded.
library Trust {
    using Sites for uint256;

    uint16 internal constant FIRST_TRUST = 8_000;
    uint256 internal constant HIDING_SITES = 3;
    uint16 private constant RECOVERY = 500;
    uint16 private constant DOUBTED = 3_000;
    uint32 private constant EXCLUSION_ROUNDS = 24;

    function settle(uint32 round, Standing[] memory standings, Outcome calldata outcome) internal pure {
        bool telling = outcome.sites.atLeast(HIDING_SITES + 1);
        uint256 harmful;
        uint256 senders;
        for (uint256 i; i < outcome.cohorts.length; ++i) {
            uint256 cohort = outcome.cohorts[i];
            senders |= cohort;
            if (outcome.verdicts[i] == HARMFUL && (telling || cohort != outcome.sites)) harmful |= cohort;
        }

        uint256 doubted = _revise(standings, outcome, harmful, senders);
        uint256 culprits = outcome.invalid & doubted;
        uint256 unexplained = outcome.invalid;
        for (uint256 i; i < outcome.cohorts.length; ++i) {
            uint256 cohort = outcome.cohorts[i] & harmful;
            if (cohort & doubted != 0) culprits |= _singleOut(standings, cohort, doubted);
            if (cohort & culprits == 0) unexplained |= cohort;
        }
        if (culprits != 0) _convict(round, standings, outcome.sites.list(), culprits, unexplained);
    }

    /// @dev A culprit explains the harm so far, so those who only shared a cohort with it are doubted no longer.
    function _convict(
        uint32 round,
        Standing[] memory standings,
        uint256[] memory sites,
        uint256 culprits,
        uint256 unexplained
    ) private pure {
        for (uint256 i; i < sites.length; ++i) {
            Standing memory standing = standings[sites[i]];
            if (culprits.has(sites[i])) {
                standing.excluded = true;
                standing.strikes = _more(standing.strikes);
                standing.back = round + 1 + EXCLUSION_ROUNDS * standing.strikes;
            } else if (!unexplained.has(sites[i]) && standing.strikes == 0) {
                standing.harms = 0;
                if (standing.trust < FIRST_TRUST && !standing.muted) standing.trust = FIRST_TRUST;
            }
        }
    }

    /// @return doubted The blamed sites whose trust is now low.
    function _revise(
        Standing[] memory standings,
        Outcome calldata outcome,
        uint256 harmful,
        uint256 senders
    ) private pure returns (uint256 doubted) {
        uint256 blamed = harmful | outcome.invalid | outcome.faulty;
        uint256[] memory sites = outcome.sites.list();
        for (uint256 i; i < sites.length; ++i) {
            uint256 site = sites[i];
            Standing memory standing = standings[site];
            if (harmful.has(site)) standing.harms = _more(standing.harms);
            if (blamed.has(site)) {
                standing.trust /= 2;
                if (standing.trust < DOUBTED) doubted |= Sites.only(site);
            } else if (!standing.excluded) {
                uint16 most = uint16(TRUST_SCALE) - RECOVERY;
                standing.trust = standing.trust + RECOVERY < most ? standing.trust + RECOVERY : most;
            }
            standing.muted = outcome.faulty.has(site) || (standing.muted && standing.trust < FIRST_TRUST);
            if (senders.has(site)) standing.absences = outcome.missed.has(site) ? _more(standing.absences) : 0;
        }
    }

    /// @return The site that has been in the most harmful cohorts, if there is one. Several become suspects instead.
    function _singleOut(Standing[] memory standings, uint256 cohort, uint256 doubted) private pure returns (uint256) {
        uint256 most = cohort.mostHarms(standings);
        uint256[] memory sites = cohort.list();
        uint256 likeliest;
        for (uint256 i; i < sites.length; ++i) {
            if (standings[sites[i]].harms == most) likeliest |= Sites.only(sites[i]);
        }
        if (likeliest & doubted == 0 || !likeliest.atLeast(2)) return likeliest & doubted;
        for (uint256 i; i < sites.length; ++i) {
            if (likeliest.has(sites[i])) standings[sites[i]].suspect = true;
        }
        return 0;
    }

    function _more(uint8 count) private pure returns (uint8) {
        return count == type(uint8).max ? count : count + 1;
    }
}
