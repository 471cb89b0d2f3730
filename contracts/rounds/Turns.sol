// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Members} from "../Members.sol";
import {Sites} from "../rules/Sites.sol";
import {Phase} from "./Terms.sol";

/// @title Where a round stands, and whose turn it is.
/// @dev A stage is a phase, or one half of a phase in which scorers first pledge and then reveal.
abstract contract Turns {
    using Sites for uint256;

    /// @dev Where a set of members yet to act starts. Filling an empty set would cost four times as much.
    uint256 internal constant EVERYONE = type(uint256).max;
    uint256 private constant MAX_CID_BYTES = 100;

    Members internal _members;
    /// @dev A copy from `Members`, which never changes a number and costs more to ask.
    mapping(address account => uint256 numberPlusOne) private _numbers;

    // One slot, which every call reads. `Members` admits at most 128 at a time, so cohorts are no more.
    uint32 internal _round;
    Phase internal _phase;
    bool internal _revealing;
    uint8 internal _cohortCount;
    /// @dev The fewest that are more than half of the scorers dealt.
    uint8 internal _quorum;
    uint32 internal _phaseSeconds;
    /// @dev When the stage expires or, while idle, when the next round may start.
    uint64 internal _deadline;
    uint64 internal _startedAt;

    /// @dev Of those due, the ones that have not acted are in one of the two sets below.
    uint256 private _due;
    uint256 internal _awaited;
    /// @dev Silent earlier in the round. They may act, but a quorum does not wait for them.
    uint256 private _unawaited;

    event PhaseOpened(uint32 indexed round, Phase phase, bool revealing, uint64 deadline);

    error WrongMoment(uint32 round, Phase phase);
    error NotDue(uint8 member);
    error AlreadyActed(uint8 member);
    error BadCid(uint256 length);
    error BadLength(uint256 length);
    error AccountHasCode(address account);

    function moment() external view returns (uint32 round, Phase phase, uint64 deadline, uint256 awaited) {
        return (_round, _phase, _deadline, _phase == Phase.Idle ? 0 : _awaited);
    }

    /// @dev Ends the stage, and opens the next or ends the round.
    function _close() internal virtual;

    function _openStage(Phase phase, bool revealing, uint256 due, uint256 silent) internal {
        (_due, _awaited, _unawaited) = (due, due & ~silent, due & silent);
        uint64 deadline = uint64(block.timestamp) + _phaseSeconds;
        (_phase, _revealing, _deadline) = (phase, revealing, deadline);
        emit PhaseOpened(_round, phase, revealing, deadline);
    }

    function _takeTurn(uint32 round, Phase phase, bool revealing) internal returns (uint8 site) {
        if (round != _round || phase != _phase || revealing != _revealing) revert WrongMoment(_round, _phase);
        site = _caller();
        if (_awaited.has(site)) _awaited ^= Sites.only(site);
        else if (_due.has(site)) _unawaited = _strike(_unawaited, site);
        else revert NotDue(site);
    }

    function _closeIfAllActed() internal {
        if (_awaited == 0 && (_unawaited == 0 || _acted().atLeast(_quorum))) _close();
    }

    /// @dev An account without code can call only by signing a transaction, which is what readers check.
    function _caller() internal returns (uint8) {
        if (msg.sender.code.length != 0) revert AccountHasCode(msg.sender);
        uint256 stored = _numbers[msg.sender];
        if (stored == 0) _numbers[msg.sender] = stored = uint256(_members.numberOf(msg.sender)) + 1;
        return uint8(stored - 1);
    }

    function _acted() internal view returns (uint256) {
        return _due & ~_awaited & ~_unawaited;
    }

    function _expect(uint32 round, Phase first, Phase last) internal view {
        if (round != _round || _phase < first || _phase > last) revert WrongMoment(_round, _phase);
    }

    function _strike(uint256 yetToAct, uint8 member) internal pure returns (uint256) {
        if (!yetToAct.has(member)) revert AlreadyActed(member);
        return yetToAct ^ Sites.only(member);
    }

    function _checkCid(string calldata cid) internal pure {
        if (bytes(cid).length > MAX_CID_BYTES) revert BadCid(bytes(cid).length);
    }
}
