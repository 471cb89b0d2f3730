// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

/// @notice Sixteen numbers of 16 bits in one word, one for each scorer. Working on all at once makes a weighted
/// median ten times cheaper than sorting.
library Lanes {
    uint256 internal constant ONES = type(uint256).max / 0xffff;
    uint256 private constant TOPS = ONES << 15;
    uint256 private constant EVEN = (type(uint256).max / 0xffffffff) * 0xffff;

    function get(uint256 lanes, uint256 seat) internal pure returns (uint256) {
        return (lanes >> (seat << 4)) & 0xffff;
    }

    function sum(uint256 lanes) internal pure returns (uint256) {
        // Digits in base 2**32 add up to the number itself, modulo 2**32 - 1.
        unchecked {
            return ((lanes & EVEN) + ((lanes >> 16) & EVEN)) % 0xffffffff;
        }
    }

    /// @return All ones in each lane whose value is at most `limit`. Both must be below 2**15.
    function atMost(uint256 values, uint256 limit) internal pure returns (uint256) {
        unchecked {
            return (((((limit * ONES) | TOPS) - values) & TOPS) >> 15) * 0xffff;
        }
    }

    /// @return value The lowest with half of the weight at or below it, among values of that many bits.
    function median(uint256 values, uint256 weights, uint256 bits) internal pure returns (uint256 value) {
        uint256 total = sum(weights);
        unchecked {
            for (uint256 bit = 1 << (bits - 1); bit != 0; bit >>= 1) {
                if (2 * sum(weights & atMost(values, value + bit - 1)) < total) value += bit;
            }
        }
    }
}
