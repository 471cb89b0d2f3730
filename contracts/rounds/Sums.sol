// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "../rules/Sites.sol";
import {FIRST_LINK, Verifier} from "../Verifier.sol";
import {Curve, Point} from "../verifier/Curve.sol";
import {Phase} from "./Terms.sol";
import {Turns} from "./Turns.sol";

/// @title The submit and open phases: commitments go in, and only their true sums come out.
/// @dev Sets of cohorts are bitmaps of their places in `_cohorts`.
abstract contract Sums is Turns {
    using Sites for uint256;

    /// @dev One keyholder's complaints about senders.
    struct Marks {
        uint256 invalid;
        uint256 unfetched;
    }

    Verifier internal _verifier;
    /// @dev Of this round only below `_cohortCount`.
    mapping(uint256 cohort => uint256 roster) internal _cohorts;
    /// @dev A chain of hashes over the round's commitments. Storing the points would cost three times as much.
    bytes32 private _submissions;
    /// @dev Of this round only for the cohorts in `_opened`.
    mapping(uint256 cohort => bytes32) internal _digests;
    /// @dev A majority of all keyholders, with a key or without.
    uint8 private _threshold;
    /// @dev The size of the largest roster, which sets how sums are packed.
    uint8 internal _largest;
    /// @dev The senders that sent nothing.
    uint256 internal _absent;

    uint128 private _whole;
    uint128 internal _opened;
    /// @dev The keyholders that had a key when the round started.
    uint256 internal _keyed;
    uint256 private _yetToShare;
    /// @dev The keyholders that have marks. In most rounds there are none to store or read.
    uint256 private _marked;
    mapping(uint256 keyholder => Marks) private _marks;

    event UpdateSubmitted(uint32 indexed round, uint8 site, bytes32 hash, string cid, Point commitment);
    event SharesPosted(uint32 indexed round, uint8 site, bytes32 hash, string cid, uint256 invalid, uint256 unfetched);
    event MarksSeconded(uint32 indexed round, uint8 site, uint256 invalid);
    event SumsOpened(uint32 indexed round, uint8 member, uint256 cohorts, bytes sums);

    error BadCommitment();
    error NotVouched(uint256 cohorts);
    error AlreadyOpen();

    /// @notice Records a site's sealed update, and its commitment to it.
    function submit(uint32 round, bytes32 hash, string calldata cid, Point calldata commitment) external {
        _checkCid(cid);
        if (!Curve.holds(commitment)) revert BadCommitment();
        uint8 site = _takeTurn(round, Phase.Submit, false);
        _submissions = keccak256(abi.encodePacked(_submissions, site, commitment.x, commitment.y));
        emit UpdateSubmitted(round, site, hash, cid, commitment);
        _closeIfAllActed();
    }

    /// @notice Records a keyholder's totals, and the senders whose updates it found invalid or could not fetch.
    /// Marks that come while sites score still count.
    function share(uint32 round, bytes32 hash, string calldata cid, uint256 invalid, uint256 unfetched) external {
        _checkCid(cid);
        _expect(round, Phase.Open, Phase.Score);
        uint8 site = _caller();
        if (!_keyed.has(site)) revert NotDue(site);

        _yetToShare = _strike(_yetToShare, site);
        if (invalid | unfetched != 0) (_marked, _marks[site]) = (_marked | Sites.only(site), Marks(invalid, unfetched));
        emit SharesPosted(round, site, hash, cid, invalid, unfetched);
        if (_phase == Phase.Open) {
            _await(_awaited() & _yetToShare);
            // Only marks can put a cohort beyond hope.
            if (invalid | unfetched != 0) _closeIfNoneIsLeft();
        }
    }

    /// @notice Adds to the marks of a keyholder that has shared, once another has proven that those senders cheated.
    /// @dev Otherwise a keyholder could wrong one other, give no total itself, and keep its cohort sealed unblamed.
    function second(uint32 round, uint256 invalid) external {
        _expect(round, Phase.Open, Phase.Open);
        uint8 site = _caller();
        if (_yetToShare.has(site)) revert NotDue(site);

        Marks storage marks = _marks[site];
        if (!_marked.has(site)) (_marked, marks.invalid, marks.unfetched) = (_marked | Sites.only(site), 0, 0);
        if (invalid & ~marks.invalid == 0) revert AlreadyActed(site);
        marks.invalid |= invalid;
        emit MarksSeconded(round, site, invalid);
        _closeIfNoneIsLeft();
    }

    /// @notice Takes the sums of some cohorts, if they are the sums of what their sites committed to.
    /// @dev A keyholder majority must have vouched for each cohort. Otherwise a site could commit to a vector of its
    /// choice less its partners' updates, which it cannot prove to know, and open that. Cohorts that are open may
    /// be named again, so that nobody can spoil another's call by getting in first with a part of it.
    /// @param sums For each cohort in ascending order, its scalars and then its blinding, as 32-byte words.
    /// @param submissions Every site's number and commitment, packed, in the order in which they came.
    function open(uint32 round, uint256 cohorts, bytes calldata sums, bytes calldata submissions) external {
        _expect(round, Phase.Open, Phase.Open);
        uint8 member = _caller();
        uint256 unvouched = cohorts & ~_vouched(0);
        if (unvouched != 0) revert NotVouched(unvouched);
        if (cohorts & ~uint256(_opened) == 0) revert AlreadyOpen();

        uint256[] memory places = cohorts.list();
        uint256[] memory rosters = new uint256[](places.length);
        for (uint256 i; i < places.length; ++i) rosters[i] = _cohorts[places[i]];
        bytes32[] memory digests = _verifier.checkSums(_largest, rosters, _submissions, submissions, sums);
        for (uint256 i; i < places.length; ++i) _digests[places[i]] = digests[i];
        _opened |= uint128(cohorts);
        emit SumsOpened(round, member, cohorts, sums);
        _closeIfNoneIsLeft();
    }

    function _beginSums(uint256[] memory cohorts, uint256 keyholders, uint256 keyed) internal {
        uint256 largest;
        for (uint256 i; i < cohorts.length; ++i) {
            uint256 size = (_cohorts[i] = cohorts[i]).count();
            if (size > largest) largest = size;
        }
        (_cohortCount, _largest, _opened, _submissions) = (uint8(cohorts.length), uint8(largest), 0, FIRST_LINK);
        (_keyed, _yetToShare, _marked, _threshold) = (keyed, EVERYONE, 0, uint8(keyholders.count() / 2 + 1));
    }

    function _closeSubmit() internal returns (bool anyWhole) {
        uint256 absent = _awaited();
        uint256 whole;
        for (uint256 i; i < _cohortCount; ++i) {
            if (_cohorts[i] & absent == 0) whole |= Sites.only(i);
        }
        (_absent, _whole) = (absent, uint128(whole));
        return whole != 0;
    }

    function _enoughShared() internal view returns (bool) {
        return (~_yetToShare).atLeast(_threshold);
    }

    function _rosters() internal view returns (uint256[] memory rosters) {
        rosters = new uint256[](_cohortCount);
        for (uint256 i; i < rosters.length; ++i) rosters[i] = _cohorts[i];
    }

    function _senders() internal view returns (uint256 senders) {
        for (uint256 i; i < _cohortCount; ++i) senders |= _cohorts[i];
    }

    /// @dev Only a keyholder majority blames a sender. An update that it could not fetch may be the
    /// network's fault, so that counts as missed and not as invalid.
    function _blame() internal view returns (uint256 missed, uint256 invalid) {
        if (_marked == 0) return (_absent, 0);
        Marks[] memory marks = _allMarks();
        // atLeast[k]: the senders that more than k keyholders have marked.
        uint256[] memory invalidAtLeast = new uint256[](_threshold);
        uint256[] memory markedAtLeast = new uint256[](_threshold);
        for (uint256 i; i < marks.length; ++i) {
            _tally(invalidAtLeast, marks[i].invalid);
            _tally(markedAtLeast, marks[i].invalid | marks[i].unfetched);
        }
        uint256 senders = _senders() & ~_absent;
        invalid = invalidAtLeast[_threshold - 1] & senders;
        missed = _absent | (markedAtLeast[_threshold - 1] & senders & ~invalid);
    }

    function _closeIfNoneIsLeft() private {
        uint256 shut = _whole ^ _opened;
        if (shut == 0 || (_vouched(_awaited().count()) | _disputed()) & shut == 0) _close();
    }

    /// @return cohorts Those with a site that some keyholder has marked as invalid, and none that a majority has.
    function _disputed() private view returns (uint256 cohorts) {
        Marks[] memory marks = _allMarks();
        uint256 accused;
        for (uint256 k; k < marks.length; ++k) accused |= marks[k].invalid;
        (, uint256 invalid) = _blame();
        for (uint256 i; i < _cohortCount; ++i) {
            uint256 roster = _cohorts[i];
            if (roster & accused != 0 && roster & invalid == 0) cohorts |= Sites.only(i);
        }
    }

    /// @return cohorts The whole ones that a majority has posted totals for, or would have with `late` more.
    function _vouched(uint256 late) private view returns (uint256 cohorts) {
        uint256 content = late + (~_yetToShare & ~_marked).count();
        if (content >= _threshold) return _whole;
        Marks[] memory marks = _allMarks();
        for (uint256 i; i < _cohortCount; ++i) {
            uint256 roster = _cohorts[i];
            uint256 given = content;
            for (uint256 k; k < marks.length; ++k) {
                if ((marks[k].invalid | marks[k].unfetched) & roster == 0) ++given;
            }
            if (given >= _threshold) cohorts |= Sites.only(i);
        }
        cohorts &= _whole;
    }

    function _allMarks() private view returns (Marks[] memory marks) {
        uint256[] memory keyholders = _marked.list();
        marks = new Marks[](keyholders.length);
        for (uint256 i; i < marks.length; ++i) marks[i] = _marks[keyholders[i]];
    }

    function _tally(uint256[] memory atLeast, uint256 marked) private pure {
        for (uint256 k = atLeast.length - 1; k > 0; --k) atLeast[k] |= atLeast[k - 1] & marked;
        atLeast[0] |= marked;
    }
}
