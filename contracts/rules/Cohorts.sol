// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "./Sites.sol";
import {Trust} from "./Trust.sol";
import {Standing} from "./Types.sol";

/// @notice Who trains with whom, and who scores. Cohorts stay together until some site is left without one.
library Cohorts {
    using Sites for uint256;

    uint256 private constant MAX_SCORERS = 15;
    uint256 private constant SITE_MASK = 0xff;

    /// @dev Changes `standings` in place.
    function deal(uint32 round, uint256 size, uint256 members, Standing[] memory standings, uint256[] calldata last)
        internal
        pure
        returns (uint256[] memory cohorts, uint256 scorers)
    {
        if (members.count() < size) return (cohorts, 0);
        uint256 active = _callUp(round, size, members, standings);
        cohorts = new uint256[](active.count());
        uint256 length = 0;
        uint256 pool = active;
        for (uint256 i = 0; i < last.length; ++i) {
            if (last[i] & active != last[i]) continue;
            cohorts[length] = last[i];
            ++length;
            pool &= ~last[i];
        }
        if (pool != 0) {
            (pool, length) = _borrow(pool, size, standings, cohorts, length);
            uint256[] memory dealt = _spread(pool, size, standings);
            for (uint256 i = 0; i < dealt.length; ++i) {
                cohorts[length + i] = dealt[i];
                _introduce(dealt[i], active, standings);
            }
            length += dealt.length;
        }
        return (Sites.first(cohorts, length), _scorers(round, active));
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

    /// @dev Moves the most trusted of `kept` into the pool until its sites can each have a cohort to themselves.
    function _borrow(uint256 pool, uint256 size, Standing[] memory standings, uint256[] memory kept, uint256 length)
        private
        pure
        returns (uint256, uint256)
    {
        uint256 pooled = pool.count();
        uint256 wanted = (pooled > size ? pooled : size) * size;
        uint256[] memory trusts = new uint256[](length);
        for (uint256 i = 0; i < length; ++i) trusts[i] = kept[i].leastTrust(standings);
        while (length > 0 && pooled < wanted) {
            uint256 donor = 0;
            for (uint256 i = 1; i < length; ++i) {
                if (trusts[i] > trusts[donor]) donor = i;
            }
            pool |= kept[donor];
            pooled += kept[donor].count();
            --length;
            for (uint256 i = donor; i < length; ++i) (kept[i], trusts[i]) = (kept[i + 1], trusts[i + 1]);
        }
        return (pool, length);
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
