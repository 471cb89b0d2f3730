// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

// solhint-disable no-inline-assembly

import {Curve} from "./Curve.sol";

/// @notice Commits to vectors. The first generators are derived once and kept as the code of a contract, which is
/// far cheaper to read than storage, or than deriving them in every round.
library Generators {
    /// @dev More would take deployment past the gas of one transaction.
    uint256 private constant MAX_KEPT = 256;
    /// @dev Creation code that returns all that follows it, and the STOP with which that begins.
    bytes private constant PROLOGUE = hex"600b380380600b5f395ff300";

    error NoTable();

    function keep(uint256 count) internal returns (address table) {
        uint256[] memory coordinates = new uint256[](2 * (count < MAX_KEPT ? count : MAX_KEPT));
        for (uint256 i; i < coordinates.length; i += 2) (coordinates[i], coordinates[i + 1]) = Curve.generator(i / 2);
        bytes memory code = abi.encodePacked(PROLOGUE, coordinates);
        assembly ("memory-safe") {
            table := create(0, add(code, 0x20), mload(code))
        }
        if (table == address(0)) revert NoTable();
    }

    /// @notice The sum of each scalar times its generator.
    function commit(address table, uint256[] memory scalars) internal view returns (uint256 x, uint256 y) {
        bytes memory code = table.code;
        uint256 kept = code.length / 64 < scalars.length ? code.length / 64 : scalars.length;
        // The dearest loop of a round. In memory lie the sum so far, a generator and its scalar.
        assembly ("memory-safe") {
            let sum := mload(0x40)
            let term := add(sum, 0x40)
            mstore(sum, 0)
            mstore(add(sum, 0x20), 0)
            let scalar := add(scalars, 0x20)
            let point := add(code, 0x21)
            for { let end := add(scalar, shl(5, kept)) } lt(scalar, end) { scalar := add(scalar, 0x20) } {
                mstore(term, mload(point))
                mstore(add(term, 0x20), mload(add(point, 0x20)))
                mstore(add(term, 0x40), mload(scalar))
                if iszero(staticcall(gas(), 0x07, term, 0x60, term, 0x40)) { revert(0, 0) }
                if iszero(staticcall(gas(), 0x06, sum, 0x80, sum, 0x40)) { revert(0, 0) }
                point := add(point, 0x40)
            }
            x := mload(sum)
            y := mload(add(sum, 0x20))
        }
        for (uint256 i = kept; i < scalars.length; ++i) {
            (uint256 u, uint256 v) = Curve.generator(i);
            (x, y) = Curve.addMultiple(x, y, u, v, scalars[i]);
        }
    }
}
