// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {Trust} from "./Trust.sol";
import {REGROUP, Standing} from "./Types.sol";

/// @notice Who trains with whom, and who scores. Only suspicion breaks up other cohorts: sites that are
/// merely left over stay together, and change at most one roster.
library Cohorts {
    using Sites for uint256;

    uint256 private constant MAX_SCORERS = 15;
    uint256 private constant SUSPECT_BELOW = 6_000;
    uint256 private constant SITE_MASK = 0xff;

    /// @dev Changes `standings` in place.
    function deal(uint32 round, uint256 size, uint256 members, Standing[] memory standings, uint256[] calldata last)
        internal
        pure
        returns (uint256[] memory cohorts, uint256 scorers)
    {
        if (members.count() < size) return (cohorts, 0);
        _restLeavers(round, members, standings, last);
        uint256 active = _callUp(round, size, members, standings);
        cohorts = new uint256[](active.count());
        uint256 length = 0;
        uint256 pool = active;
        for (uint256 i = 0; i < last.length; ++i) {
            if (!(last[i] & active).atLeast(size)) continue;
            cohorts[length] = last[i] & active;
            ++length;
            pool &= ~last[i];
        }
        (pool, length) = _borrow(pool, size, standings, cohorts, length);
        uint256[] memory dealt = _spread(pool, size, standings);
        for (uint256 i = 0; i < dealt.length; ++i) {
            cohorts[length + i] = dealt[i];
            _introduce(dealt[i], active, standings);
        }
        return (Sites.first(cohorts, length + dealt.length), _scorers(round, active));
    }

    function _restLeavers(uint32 round, uint256 members, Standing[] memory standings, uint256[] calldata last)
        private
        pure
    {
        uint256 dealt = 0;
        for (uint256 i = 0; i < last.length; ++i) dealt |= last[i];
        uint256[] memory leavers = (dealt & ~members).list();
        for (uint256 i = 0; i < leavers.length; ++i) Trust.rest(standings[leavers[i]], round);
    }

    /// @dev The members whose time out is over, and if those make no cohort, the ones due back soonest.
    function _callUp(uint32 round, uint256 size, uint256 members, Standing[] memory standings)
        private
        pure
        returns (uint256 active)
    {
        uint256[] memory sites = members.list();
        for (uint256 i = 0; i < sites.length; ++i) {
            if (standings[sites[i]].back <= round) active |= 1 << sites[i];
        }
        for (uint256 called = active.count(); called < size; ++called) {
            uint256 soonest = type(uint256).max;
            for (uint256 i = 0; i < sites.length; ++i) {
                uint256 key = (uint256(standings[sites[i]].back) << 8) | sites[i];
                if (!active.has(sites[i]) && key < soonest) soonest = key;
            }
            active |= 1 << (soonest & SITE_MASK);
        }
        for (uint256 i = 0; i < sites.length; ++i) {
            if (!active.has(sites[i])) continue;
            Standing memory standing = standings[sites[i]];
            if (standing.excluded) standing.trust = Trust.PROBATION_TRUST;
            standing.excluded = false;
            standing.back = 0;
        }
    }

    /// @dev Moves cohorts from `kept` into the pool. After suspicion: the most trusted, until there is room for new
    /// rosters and for each suspect to have a cohort to itself. Otherwise the smallest, if the pool makes no cohort.
    function _borrow(uint256 pool, uint256 size, Standing[] memory standings, uint256[] memory kept, uint256 length)
        private
        pure
        returns (uint256, uint256)
    {
        if (pool == 0) return (pool, length);
        (bool regroup, uint256 suspects) = _suspicion(pool, standings);
        uint256 wanted = regroup ? (suspects > size ? suspects : size) * size : size;
        uint256[] memory merits = new uint256[](length);
        for (uint256 i = 0; i < length; ++i) merits[i] = regroup ? kept[i].leastTrust(standings) : ~kept[i].count();
        for (uint256 pooled = pool.count(); length > 0 && pooled < wanted; --length) {
            uint256 donor = 0;
            for (uint256 i = 1; i < length; ++i) {
                if (merits[i] > merits[donor]) donor = i;
            }
            pool |= kept[donor];
            pooled += kept[donor].count();
            for (uint256 i = donor + 1; i < length; ++i) (kept[i - 1], merits[i - 1]) = (kept[i], merits[i]);
        }
        return (pool, length);
    }

    function _suspicion(uint256 pool, Standing[] memory standings)
        private
        pure
        returns (bool regroup, uint256 suspects)
    {
        uint256[] memory sites = pool.list();
        for (uint256 i = 0; i < sites.length; ++i) {
            if (standings[sites[i]].marks & REGROUP != 0) regroup = true;
            if (standings[sites[i]].trust < SUSPECT_BELOW) ++suspects;
        }
    }

    /// @dev Each of the least trusted starts a cohort, then they take turns to pick the most trusted stranger.
    function _spread(uint256 pool, uint256 size, Standing[] memory standings)
        private
        pure
        returns (uint256[] memory cohorts)
    {
        uint256[] memory ranked = pool.list();
        for (uint256 i = 0; i < ranked.length; ++i) ranked[i] |= uint256(standings[ranked[i]].trust) << 8;
        Sites.sort(ranked);
        for (uint256 i = 0; i < ranked.length; ++i) ranked[i] &= SITE_MASK;
        cohorts = new uint256[](ranked.length / size);
        for (uint256 i = 0; i < cohorts.length; ++i) cohorts[i] = 1 << ranked[i];
        for (uint256 end = ranked.length; end > cohorts.length; --end) {
            uint256 index = (ranked.length - end) % cohorts.length;
            uint256 pick = _stranger(cohorts[index], standings, ranked, cohorts.length, end);
            cohorts[index] |= 1 << ranked[pick];
            for (; pick + 1 < end; ++pick) ranked[pick] = ranked[pick + 1];
        }
    }

    /// @dev The last place in ranked[start:end] whose site has met the fewest of the cohort.
    function _stranger(uint256 cohort, Standing[] memory standings, uint256[] memory ranked, uint256 start, uint256 end)
        private
        pure
        returns (uint256 pick)
    {
        uint256 fewest = type(uint256).max;
        for (uint256 i = end; i > start && fewest > 0; --i) {
            uint256 met = (standings[ranked[i - 1]].partners & cohort).count();
            if (met < fewest) (pick, fewest) = (i - 1, met);
        }
    }

    function _introduce(uint256 cohort, uint256 active, Standing[] memory standings) private pure {
        uint256[] memory sites = cohort.list();
        for (uint256 i = 0; i < sites.length; ++i) {
            uint256 partners = (standings[sites[i]].partners | cohort) & active;
            // A site that has met nearly everyone forgets all but its new partners, or nobody would be a stranger.
            if (!(active & ~partners).atLeast(sites.length - 1)) partners = cohort;
            standings[sites[i]].partners = partners & ~(1 << sites[i]);
            standings[sites[i]].marks &= ~REGROUP;
        }
    }

    /// @dev Evenly spaced, so that sites admitted together never fill the bench.
    function _scorers(uint32 round, uint256 active) private pure returns (uint256 scorers) {
        uint256[] memory sites = active.list();
        uint256 seats = sites.length < MAX_SCORERS ? sites.length : MAX_SCORERS;
        for (uint256 seat = 0; seat < seats; ++seat) {
            scorers |= 1 << sites[(round + (seat * sites.length) / seats) % sites.length];
        }
    }
}
