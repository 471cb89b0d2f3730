// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {Trust} from "./Trust.sol";
import {Standing} from "./Types.sol";

/// @notice Who trains with whom, and who scores.
/// @dev The difference of two rosters' sums is the sum of the sites that are in only one of them. So cohorts stay as
/// they are and sit out whole, and a new roster is made only if it differs from the old ones by three sites or more.
/// Three things overrule that: repeated harm, the keyholders' vote, and a federation that would otherwise stop.
library Cohorts {
    using Sites for uint256;

    /// @dev One deal's terms, and the standings' marks as sets of sites.
    struct Table {
        uint32 round;
        uint256 size;
        bool voted;
        uint256 able;
        uint256 resting;
        uint256 excluded;
        uint256 loose;
        uint256 suspects;
        uint256 muted;
        uint256 absent;
    }

    uint256 private constant MAX_SCORERS = 15;
    uint256 private constant PATIENCE = 4;

    function deal(
        uint32 round,
        uint8 size,
        uint256 sites,
        uint256 resting,
        bool voted,
        Standing[] memory standings
    ) internal pure returns (uint256[] memory cohorts, uint256 scorers) {
        Table memory table = _callUp(round, size, sites, standings);
        (table.resting, table.voted) = (resting, voted);
        uint256[] memory kept = _standing(standings);
        if (_regroup(table, kept, standings)) kept = _standing(standings);

        uint256 awake = table.able & ~resting;
        // Excluded sites go on scoring, or liars could win a majority by having honest ones excluded.
        uint256 heard = sites & ~resting & ~table.muted;
        scorers = _scorers(round, heard == 0 ? sites & ~resting : heard);
        if (kept.length == 1) {
            // An absent site is asked again now and then, or it could never come back.
            uint256 ready = round % PATIENCE == 0 ? awake : awake & ~table.absent;
            if (kept[0] & ~ready != 0 && ready.atLeast(size)) kept[0] = ready;
        }
        uint256 count;
        for (uint256 i; i < kept.length; ++i) {
            if (kept[i] & ~awake == 0) kept[count++] = kept[i];
        }
        cohorts = Sites.first(kept, count);
    }

    function _callUp(
        uint32 round,
        uint8 size,
        uint256 sites,
        Standing[] memory standings
    ) private pure returns (Table memory table) {
        (table.round, table.size) = (round, size);
        for (uint256 site; site < standings.length; ++site) {
            Standing memory standing = standings[site];
            uint256 bit = Sites.only(site);
            if (standing.back <= round) standing.excluded = false;
            if (standing.excluded) table.excluded |= bit;
            if (standing.loose) table.loose |= bit;
            if (standing.suspect) table.suspects |= bit;
            if (standing.muted) table.muted |= bit;
            if (standing.absences >= PATIENCE) table.absent |= bit;
        }
        if (!(sites & ~table.excluded).atLeast(size)) {
            // Exclusions end by rounds, so they must never be why there are none.
            for (uint256 site; site < standings.length; ++site) standings[site].excluded = false;
            table.excluded = 0;
        }
        table.able = sites & ~table.excluded;
        table.suspects &= table.able;
    }

    /// @return cohorts All of them, whether or not they can take part, in order of their lowest site.
    function _standing(Standing[] memory standings) private pure returns (uint256[] memory cohorts) {
        cohorts = new uint256[](standings.length);
        for (uint256 site; site < standings.length; ++site) {
            if (standings[site].cohort != 0) cohorts[standings[site].cohort - 1] |= Sites.only(site);
        }
        uint256 count;
        for (uint256 i; i < cohorts.length; ++i) {
            if (cohorts[i] != 0) cohorts[count++] = cohorts[i];
        }
        return Sites.first(cohorts, count);
    }

    /// @dev Cohorts that it breaks up become 0 in `kept`.
    /// @return changed Whether any standing may have changed.
    function _regroup(
        Table memory table,
        uint256[] memory kept,
        Standing[] memory standings
    ) private pure returns (bool changed) {
        uint256 seated;
        for (uint256 i; i < kept.length; ++i) {
            if (kept[i] & (table.suspects | ~table.able) != 0) {
                _assign(standings, kept[i], 0, true);
                (table.loose, kept[i]) = (table.loose | kept[i], 0);
            }
            seated |= kept[i];
        }
        uint256 fresh = table.able & ~table.resting & ~table.loose & ~seated;
        uint256 gone = table.loose & ~table.able;
        uint256 pool = (table.loose & table.able) | fresh;
        if (pool | gone == 0) return false;

        uint256[] memory formed;
        if (table.suspects != 0) {
            (pool, formed) = _split(table, pool, kept, standings);
        } else if (table.voted || gone & table.excluded != 0 || seated == 0 || table.size == 1) {
            if (pool != 0 && !pool.atLeast(table.size)) pool |= _takeSmallest(kept);
            formed = _spread(_ranked(table.round, pool, standings), table.size);
        } else if (pool.atLeast(table.size) && (fresh | gone == 0 || (fresh | gone).atLeast(Trust.HIDING_SITES))) {
            // What is left of old cohorts stays together: parting it would show more than the sites that changed.
            formed = _spread(_ranked(table.round, fresh, standings), table.size);
            if (formed.length == 0) (formed = new uint256[](1))[0] = fresh;
            formed[0] |= pool & table.loose;
        }
        if (formed.length != 0) _assign(standings, pool | gone, 0, false);
        for (uint256 i; i < formed.length; ++i) _assign(standings, formed[i], formed[i].list()[0] + 1, false);
        return true;
    }

    /// @dev Gives each suspect a cohort of its own if it can, from the least suspect cohorts' sites.
    function _split(
        Table memory table,
        uint256 pool,
        uint256[] memory kept,
        Standing[] memory standings
    ) private pure returns (uint256, uint256[] memory formed) {
        uint256[] memory donors = new uint256[](kept.length);
        for (uint256 i; i < kept.length; ++i) {
            donors[i] = (kept[i].mostHarms(standings) << 8) | i;
        }
        Sites.sort(donors);
        uint256 wanted = table.size * table.suspects.count();
        for (uint256 i; i < donors.length && !pool.atLeast(wanted); ++i) pool |= kept[uint8(donors[i])];

        uint256[] memory ranked = _ranked(table.round, pool, standings);
        formed = _spread(ranked, table.size);
        if (formed.length == 1) {
            for (uint256 i; i < ranked.length - table.size; ++i) formed[0] ^= Sites.only(uint8(ranked[i]));
        }
        return (pool, formed);
    }

    function _takeSmallest(uint256[] memory kept) private pure returns (uint256 smallest) {
        for (uint256 i; i < kept.length; ++i) {
            if (kept[i] != 0 && (smallest == 0 || kept[i].count() < smallest.count())) smallest = kept[i];
        }
    }

    /// @dev Each of the most suspect starts a cohort, and the first of them gets the least suspect partners.
    function _spread(uint256[] memory ranked, uint256 size) private pure returns (uint256[] memory cohorts) {
        uint256 count = ranked.length / size;
        cohorts = new uint256[](count);
        for (uint256 i; count != 0 && i < ranked.length; ++i) {
            cohorts[i < count ? i : (ranked.length - 1 - i) % count] |= Sites.only(uint8(ranked[i]));
        }
    }

    /// @dev Equals fall otherwise in each round, so that suspects do not meet again and again.
    /// @return keys The most suspect first, each with its site in its lowest byte.
    function _ranked(
        uint32 round,
        uint256 pool,
        Standing[] memory standings
    ) private pure returns (uint256[] memory keys) {
        keys = pool.list();
        for (uint256 i; i < keys.length; ++i) {
            uint256 lot = uint32(bytes4(keccak256(abi.encodePacked(round, uint8(keys[i])))));
            keys[i] |= (uint256(~standings[keys[i]].harms) << 40) | (lot << 8);
        }
        Sites.sort(keys);
    }

    /// @dev Evenly spaced, so that sites admitted together never fill the bench.
    function _scorers(uint32 round, uint256 heard) private pure returns (uint256 scorers) {
        if (!heard.atLeast(MAX_SCORERS + 1)) return heard;
        uint256[] memory sites = heard.list();
        for (uint256 seat; seat < MAX_SCORERS; ++seat) {
            scorers |= Sites.only(sites[(round + (seat * sites.length) / MAX_SCORERS) % sites.length]);
        }
    }

    function _assign(Standing[] memory standings, uint256 set, uint256 cohort, bool loose) private pure {
        uint256[] memory sites = set.list();
        for (uint256 i; i < sites.length; ++i) {
            Standing memory standing = standings[sites[i]];
            (standing.cohort, standing.loose, standing.suspect) = (uint16(cohort), loose, false);
        }
    }
}
