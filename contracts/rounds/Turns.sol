// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Members} from "../Members.sol";
import {Sites} from "../rules/Sites.sol";
import {Phase} from "./Terms.sol";

/// @title Where a round stands, and whose turn it is.
/// @dev A stage is a phase, or one half of a phase in which scorers first pledge and then reveal.
abstract contract Turns {
    using Sites for uint256;

    /// @dev One slot. The number is a copy from `Members`, which never changes it and costs more to ask.
    struct Seat {
        uint16 numberPlusOne;
        bytes30 pledge;
    }

    /// @dev Where a set of members yet to act starts. Filling an empty set would cost four times as much.
    uint256 internal constant EVERYONE = type(uint256).max;
    uint256 private constant MAX_CID_BYTES = 100;

    Members internal _members;
    mapping(address account => Seat) internal _seats;

    // One slot, which every call reads. `Members` admits at most 128 at a time, so cohorts are no more.
    uint32 internal _round;
    Phase internal _phase;
    bool internal _revealing;
    uint8 internal _cohortCount;
    /// @dev The fewest that are more than half of the scorers dealt.
    uint8 internal _quorum;
    /// @dev When the stage expires or, while idle, when the next round may start.
    uint64 internal _deadline;
    /// @dev The awaited among the first 128 members, so that most calls need no other slot to take their turn.
    uint128 private _awaitedLow;

    uint128 private _awaitedHigh;
    uint64 internal _startedAt;
    uint32 internal _phaseSeconds;
    /// @dev Of those due, the ones that have not acted are either awaited or unawaited.
    uint256 private _due;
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
        return (_round, _phase, _deadline, _phase == Phase.Idle ? 0 : _awaited());
    }

    /// @dev Ends the stage, and opens the next or ends the round.
    function _close() internal virtual;

    function _openStage(Phase phase, bool revealing, uint256 due, uint256 silent) internal {
        (_due, _unawaited) = (due, due & silent);
        _await(due & ~silent);
        uint64 deadline = uint64(block.timestamp) + _phaseSeconds;
        (_phase, _revealing, _deadline) = (phase, revealing, deadline);
        emit PhaseOpened(_round, phase, revealing, deadline);
    }

    function _takeTurn(uint32 round, Phase phase, bool revealing) internal returns (uint8 site) {
        if (round != _round || phase != _phase || revealing != _revealing) revert WrongMoment(_round, _phase);
        site = _caller();
        if (uint256(_awaitedLow).has(site)) _awaitedLow ^= uint128(Sites.only(site));
        else if (_awaited().has(site)) _await(_awaited() ^ Sites.only(site));
        else if (_due.has(site)) _unawaited = _strike(_unawaited, site);
        else revert NotDue(site);
    }

    function _closeIfAllActed() internal {
        if (_awaitedLow == 0 && _awaitedHigh == 0 && (_unawaited == 0 || _acted().atLeast(_quorum))) _close();
    }

    function _await(uint256 sites) internal {
        (_awaitedLow, _awaitedHigh) = (uint128(sites), uint128(sites >> 128));
    }

    /// @dev An account without code can call only by signing a transaction, which is what readers check.
    function _caller() internal returns (uint8) {
        if (msg.sender.code.length != 0) revert AccountHasCode(msg.sender);
        Seat storage seat = _seats[msg.sender];
        uint16 stored = seat.numberPlusOne;
        if (stored == 0) seat.numberPlusOne = stored = uint16(_members.numberOf(msg.sender)) + 1;
        return uint8(stored - 1);
    }

    function _awaited() internal view returns (uint256) {
        return (uint256(_awaitedHigh) << 128) | _awaitedLow;
    }

    function _acted() internal view returns (uint256) {
        return _due & ~_awaited() & ~_unawaited;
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
