// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Members} from "./Members.sol";

/// @title Where members record their encrypted alert batches.
/// @notice A member may post `BURST` batches at once, and earns one more every `SPACING` seconds.
contract Alerts {
    uint256 private constant BURST = 20;
    uint256 private constant SPACING = 30;
    uint256 private constant MAX_CID_BYTES = 100;

    Members private _members;
    /// @dev When each member will have its whole burst again.
    mapping(uint8 member => uint256 time) private _refilledAt;

    event AlertsPosted(uint8 indexed member, bytes32 hash, string cid, uint64 time);

    error BadCid(uint256 length);
    error TooManyBatches(uint256 retryAt);

    constructor() {
        _members = Members(msg.sender);
    }

    function post(bytes32 hash, string calldata cid) external {
        if (bytes(cid).length > MAX_CID_BYTES) revert BadCid(bytes(cid).length);
        uint8 member = _members.presentNumberOf(msg.sender);
        uint256 refilledAt = _refilledAt[member];
        if (refilledAt < block.timestamp) refilledAt = block.timestamp;
        refilledAt += SPACING;
        if (refilledAt > block.timestamp + BURST * SPACING) revert TooManyBatches(refilledAt - BURST * SPACING);

        _refilledAt[member] = refilledAt;
        emit AlertsPosted(member, hash, cid, uint64(block.timestamp));
    }
}
