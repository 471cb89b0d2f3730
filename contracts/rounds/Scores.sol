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

    /// @dev Of this stage only for the scorers that are due to reveal.
    mapping(uint256 site => bytes32) private _pledges;
    mapping(uint256 site => bytes) internal _reports;
    mapping(uint256 site => bytes) internal _ballots;

    /// @dev A claim names its round, so no support carries over.
    mapping(bytes32 claim => uint256 sites) private _support;
    /// @dev Those that last reached a quorum, perhaps in an earlier round.
    bytes32[] internal _candidates;

    event Pledged(uint32 indexed round, Phase phase, uint8 site, bytes32 digest);
    event ScoresReported(uint32 indexed round, uint8 site, bytes32 salt, bytes scores);
    event BallotCast(uint32 indexed round, uint8 site, bytes32 salt, bytes32[] candidates, bytes scores);

    error BrokenPledge(uint8 member);

    /// @notice Records the hash of a report or a ballot. `_checkPledge` says how it is made.
    function pledge(uint32 round, Phase phase, bytes32 digest) external {
        _expect(round, Phase.Score, Phase.Commit);
        uint8 site = _takeTurn(round, phase, false);
        _pledges[site] = digest;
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
        if ((_support[_claim(named)] |= Sites.only(site)).count() == _quorum) _candidates = named;
        emit BallotCast(round, site, salt, named, scores);
        _closeIfAllActed();
    }

    /// @return sites Those that named `_candidates` in this round. Clearing them earns a refund.
    function _takeBackers() internal returns (uint256 sites) {
        bytes32 claim = _claim(_candidates);
        sites = _support[claim];
        delete _support[claim];
    }

    function _gather(mapping(uint256 => bytes) storage from, uint256 set) internal view returns (Report[] memory all) {
        uint256[] memory sites = set.list();
        all = new Report[](sites.length);
        for (uint256 i; i < sites.length; ++i) all[i] = Report(uint8(sites[i]), from[sites[i]]);
    }

    /// @dev A pledge names its contract, round, phase and sender, so a copy of another's is of no use.
    function _checkPledge(uint8 site, bytes32 salt, bytes32[] memory candidates, bytes calldata scores) private view {
        bytes32 digest = keccak256(abi.encodePacked(address(this), _round, _phase, site, salt, candidates, scores));
        if (digest != _pledges[site]) revert BrokenPledge(site);
    }

    function _claim(bytes32[] memory candidates) private view returns (bytes32) {
        return keccak256(abi.encodePacked(_round, candidates));
    }
}
