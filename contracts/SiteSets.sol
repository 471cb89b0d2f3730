// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

/// @title Sets of members, held as bitmaps: bit i stands for member i.
library SiteSets {
    function only(uint256 number) internal pure returns (uint256) {
        return 1 << number;
    }

    function has(uint256 set, uint256 number) internal pure returns (bool) {
        return (set >> number) & 1 == 1;
    }

    function size(uint256 set) internal pure returns (uint256 count) {
        unchecked {
            for (; set != 0; set &= set - 1) ++count;
        }
    }

    /// @notice Whether `part`, a subset of `whole`, is more than half of it.
    function isMajorityOf(uint256 part, uint256 whole) internal pure returns (bool) {
        return 2 * size(part) > size(whole);
    }
}
