// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Gate} from "../rules/Gate.sol";
import {Sites} from "../rules/Sites.sol";
import {Report} from "../rules/Types.sol";
import {Phase} from "./Terms.sol";
import {Turns} from "./Turns.sol";

/// @title The score and commit phases: each scorer pledges what it will say before it can hear the others.
abstract contract Scores is Turns {
    using Sites for uint256;

    mapping(uint256 site => bytes) internal _reports;
    mapping(uint256 site => bytes) internal _ballots;

    /// @dev The leading claim is the round's first, until another has a quorum. A claim is the hash of a round and
    /// its candidates, so no support carries over.
    uint32 private _claimRound;
    bytes28 private _leadingClaim;
    mapping(uint256 step => bytes32) internal _candidates;
    /// @dev The voters that did not name the leading claim. Only they need be counted, which is rare.
    uint256 internal _dissenters;
    mapping(bytes28 claim => uint256 sites) private _support;

    event Pledged(uint32 indexed round, Phase phase, uint8 site, bytes32 digest);
    event ScoresReported(uint32 indexed round, uint8 site, bytes32 salt, bytes scores);
    event BallotCast(uint32 indexed round, uint8 site, bytes32 salt, bytes32[] candidates, bytes scores);

    error BrokenPledge(uint8 member);

    /// @notice Records the hash of a report or a ballot. `_checkPledge` says how it is made. Its first 30 bytes bind.
    function pledge(uint32 round, Phase phase, bytes32 digest) external {
        _expect(round, Phase.Score, Phase.Commit);
        uint8 site = _takeTurn(round, phase, false);
        _seats[msg.sender].pledge = bytes30(digest);
        emit Pledged(round, phase, site, digest);
        _closeIfAllActed();
    }

    /// @notice Reveals a report, which has a score for every cohort of the round, opened or not.
    function score(uint32 round, bytes32 salt, bytes calldata scores) external {
        uint8 site = _takeTurn(round, Phase.Score, true);
        if (scores.length != _cohortCount * Gate.SCORE_BYTES) revert BadLength(scores.length);
        _checkPledge(site, salt, new bytes32[](0), scores);

        _reports[site] = scores;
        emit ScoresReported(round, site, salt, scores);
        _closeIfAllActed();
    }

    /// @notice Reveals a ballot on the candidate models, which it names by hash.
    function vote(uint32 round, bytes32 salt, bytes32[] calldata candidates, bytes calldata scores) external {
        uint8 site = _takeTurn(round, Phase.Commit, true);
        if (candidates.length != Gate.STEPS) revert BadLength(candidates.length);
        if (scores.length != Gate.BALLOT_BYTES) revert BadLength(scores.length);
        bytes32[] memory named = candidates;
        _checkPledge(site, salt, named, scores);

        _ballots[site] = scores;
        _count(site, named);
        emit BallotCast(round, site, salt, named, scores);
        _closeIfAllActed();
    }

    function _gather(mapping(uint256 => bytes) storage from, uint256 set) internal view returns (Report[] memory all) {
        uint256[] memory sites = set.list();
        all = new Report[](sites.length);
        for (uint256 i; i < sites.length; ++i) all[i] = Report(uint8(sites[i]), from[sites[i]]);
    }

    function _count(uint8 site, bytes32[] memory candidates) private {
        bytes28 claim = bytes28(keccak256(abi.encodePacked(_round, candidates)));
        uint256 dissenters;
        if (_claimRound == _round) {
            if (claim == _leadingClaim) return;
            _dissenters |= Sites.only(site);
            uint256 backers = _support[claim] |= Sites.only(site);
            if (!backers.atLeast(_quorum)) return;
            dissenters = _acted() & ~backers;
        }
        (_claimRound, _leadingClaim, _dissenters) = (_round, claim, dissenters);
        for (uint256 i; i < candidates.length; ++i) _candidates[i + 1] = candidates[i];
    }

    /// @dev A pledge names its contract, round, phase and sender, so a copy of another's is of no use.
    function _checkPledge(uint8 site, bytes32 salt, bytes32[] memory candidates, bytes calldata scores) private view {
        bytes32 digest = keccak256(abi.encodePacked(address(this), _round, _phase, site, salt, candidates, scores));
        if (bytes30(digest) != _seats[msg.sender].pledge) revert BrokenPledge(site);
    }
}
