// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

// solhint-disable no-inline-assembly

/// @notice A point of BN254. (0, 0) is the identity.
struct Point {
    uint256 x;
    uint256 y;
}

/// @notice The curve of the commitments, through Ethereum's precompiles.
/// @dev Given points of the curve, a precompile fails only for want of gas, and then the whole call fails.
library Curve {
    uint256 internal constant ORDER = 21888242871839275222246405745257275088548364400416034343698204186575808495617;
    uint256 private constant FIELD = 21888242871839275222246405745257275088696311157297823662689037894645226208583;

    /// @notice (x, y) + times · (u, v).
    function addMultiple(uint256 x, uint256 y, uint256 u, uint256 v, uint256 times)
        internal
        view
        returns (uint256, uint256)
    {
        assembly ("memory-safe") {
            let free := mload(0x40)
            let second := add(free, 0x40)
            mstore(free, x)
            mstore(add(free, 0x20), y)
            mstore(second, u)
            mstore(add(free, 0x60), v)
            mstore(add(free, 0x80), times)
            if iszero(eq(times, 1)) {
                if iszero(staticcall(gas(), 0x07, second, 0x60, second, 0x40)) { revert(0, 0) }
            }
            if iszero(staticcall(gas(), 0x06, free, 0x80, 0, 0x40)) { revert(0, 0) }
            x := mload(0)
            y := mload(0x20)
        }
        return (x, y);
    }

    /// @notice The first point from a hash upwards. Nobody knows one generator as a multiple of another, which is
    /// what binds a commitment to one vector.
    function generator(uint256 index) internal view returns (uint256 x, uint256 y) {
        x = uint256(keccak256(abi.encodePacked("tocsin generator", index))) % FIELD;
        while (true) {
            uint256 square = _square(x);
            y = _root(square);
            if (mulmod(y, y, FIELD) == square) break;
            x = addmod(x, 1, FIELD);
        }
    }

    /// @dev The curve has prime order, so there is no subgroup to check.
    function holds(Point memory point) internal pure returns (bool) {
        (uint256 x, uint256 y) = (point.x, point.y);
        return x | y == 0 || (x < FIELD && y < FIELD && mulmod(y, y, FIELD) == _square(x));
    }

    /// @return root A square root, if there is one.
    function _root(uint256 square) private view returns (uint256 root) {
        uint256[6] memory input = [32, 32, 32, square, (FIELD + 1) / 4, FIELD];
        assembly ("memory-safe") {
            if iszero(staticcall(gas(), 0x05, input, 0xc0, 0, 0x20)) { revert(0, 0) }
            root := mload(0)
        }
    }

    /// @dev What y² is at `x`.
    function _square(uint256 x) private pure returns (uint256) {
        return addmod(mulmod(mulmod(x, x, FIELD), x, FIELD), 3, FIELD);
    }
}
