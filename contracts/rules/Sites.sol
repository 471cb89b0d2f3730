// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Standing} from "./Types.sol";

/// @notice Sets of sites as bitmaps, and lists of them.
library Sites {
    function has(uint256 set, uint256 site) internal pure returns (bool) {
        return (set >> site) & 1 == 1;
    }

    function count(uint256 set) internal pure returns (uint256 size) {
        unchecked {
            for (; set != 0; set &= set - 1) ++size;
        }
    }

    function only(uint256 site) internal pure returns (uint256) {
        return 1 << site;
    }

    /// @notice Whether `part`, a subset of `whole`, is more than half of it.
    function isMajorityOf(uint256 part, uint256 whole) internal pure returns (bool) {
        return 2 * count(part) > count(whole);
    }

    function atLeast(uint256 set, uint256 size) internal pure returns (bool) {
        for (; size > 0 && set != 0; --size) set &= set - 1;
        return size == 0;
    }

    /// @return sites In ascending order.
    function list(uint256 set) internal pure returns (uint256[] memory sites) {
        sites = new uint256[](count(set));
        uint256 site = 0;
        unchecked {
            for (uint256 i = 0; i < sites.length; ++i) {
                while ((set >> site) & 0xffff == 0) site += 16;
                while (!has(set, site)) ++site;
                sites[i] = site;
                ++site;
            }
        }
    }

    function mostHarms(uint256 set, Standing[] memory standings) internal pure returns (uint256 most) {
        uint256[] memory sites = list(set);
        for (uint256 i = 0; i < sites.length; ++i) {
            if (standings[sites[i]].harms > most) most = standings[sites[i]].harms;
        }
    }

    /// @dev Insertion sort: the lists are short.
    function sort(uint256[] memory keys) internal pure {
        unchecked {
            for (uint256 i = 1; i < keys.length; ++i) {
                uint256 key = keys[i];
                uint256 j = i;
                for (; j > 0 && keys[j - 1] > key; --j) keys[j] = keys[j - 1];
                keys[j] = key;
            }
        }
    }

    function first(uint256[] memory items, uint256 length) internal pure returns (uint256[] memory head) {
        head = new uint256[](length);
        for (uint256 i = 0; i < length; ++i) head[i] = items[i];
    }
}
