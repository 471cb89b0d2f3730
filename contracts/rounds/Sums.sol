// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "../rules/Sites.sol";
import {Verifier} from "../Verifier.sol";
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
    uint256[] internal _cohorts;
    mapping(uint256 cohort => Point) private _commitments;
    /// @dev Of this round only for the cohorts in `_opened`.
    mapping(uint256 cohort => bytes32) internal _digests;
    /// @dev The senders that sent nothing.
    uint256 internal _absent;

    uint128 private _whole;
    uint128 internal _opened;
    /// @dev The keyholders that had a key when the round started.
    uint256 internal _keyed;
    uint256 private _yetToShare;
    /// @dev A majority of all keyholders, with a key or without.
    uint8 private _threshold;
    mapping(uint256 keyholder => Marks) private _marks;

    event UpdateSubmitted(uint32 indexed round, uint8 site, bytes32 hash, string cid, Point commitment);
    event SharesPosted(uint32 indexed round, uint8 site, bytes32 hash, string cid, uint256 invalid, uint256 unfetched);
    event SumsOpened(uint32 indexed round, uint8 member, uint256 cohorts, bytes sums);

    error BadCommitment();
    error NotVouched(uint256 cohorts);
    error AlreadyOpen();

    /// @notice Records a site's sealed update, and adds its commitment to its cohort's.
    function submit(uint32 round, bytes32 hash, string calldata cid, Point calldata commitment) external {
        _checkCid(cid);
        if (!Curve.holds(commitment)) revert BadCommitment();
        uint8 site = _takeTurn(round, Phase.Submit, false);

        uint256 cohort;
        while (!_cohorts[cohort].has(site)) ++cohort;
        bool first = _cohorts[cohort] & ~_awaited == Sites.only(site);
        _commitments[cohort] = first ? commitment : Curve.add(_commitments[cohort], commitment);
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
        _marks[site] = Marks(invalid, unfetched);
        emit SharesPosted(round, site, hash, cid, invalid, unfetched);
        if (_phase == Phase.Open) {
            _awaited &= _yetToShare;
            // Only marks can put a cohort beyond hope.
            if (invalid | unfetched != 0) _closeIfNoneIsLeft();
        }
    }

    /// @notice Takes the sums of some cohorts, if they are the sums of what their sites committed to.
    /// @dev A keyholder majority must have vouched for each cohort. Otherwise a site could commit to a vector of its
    /// choice less its partners' updates, which it cannot prove to know, and open that. Cohorts that are open may
    /// be named again, so that nobody can spoil another's call by getting in first with a part of it.
    /// @param sums For each cohort in ascending order, its scalars and then its blinding, as 32-byte words.
    function open(uint32 round, uint256 cohorts, bytes calldata sums) external {
        _expect(round, Phase.Open, Phase.Open);
        uint8 member = _caller();
        uint256 unvouched = cohorts & ~_vouched(0);
        if (unvouched != 0) revert NotVouched(unvouched);
        if (cohorts & ~uint256(_opened) == 0) revert AlreadyOpen();

        uint256[] memory places = cohorts.list();
        Point[] memory commitments = new Point[](places.length);
        for (uint256 i; i < places.length; ++i) commitments[i] = _commitments[places[i]];
        bytes32[] memory digests = _verifier.checkSums(_largestRoster(), commitments, sums);
        for (uint256 i; i < places.length; ++i) _digests[places[i]] = digests[i];
        _opened |= uint128(cohorts);
        emit SumsOpened(round, member, cohorts, sums);
        _closeIfNoneIsLeft();
    }

    function _beginSums(uint256[] memory cohorts, uint256 keyholders, uint256 keyed) internal {
        (_cohorts, _cohortCount, _opened) = (cohorts, uint8(cohorts.length), 0);
        (_keyed, _yetToShare, _threshold) = (keyed, EVERYONE, uint8(keyholders.count() / 2 + 1));
    }

    function _closeSubmit() internal returns (bool anyWhole) {
        uint256 absent = _awaited;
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

    function _senders() internal view returns (uint256 senders) {
        for (uint256 i; i < _cohortCount; ++i) senders |= _cohorts[i];
    }

    function _largestRoster() internal view returns (uint8 largest) {
        for (uint256 i; i < _cohortCount; ++i) {
            uint8 size = uint8(_cohorts[i].count());
            if (size > largest) largest = size;
        }
    }

    /// @dev Only a keyholder majority blames a sender. An update that it could not fetch may be the
    /// network's fault, so that counts as missed and not as invalid.
    function _blame() internal view returns (uint256 missed, uint256 invalid) {
        Marks[] memory posted = _posted();
        // atLeast[k]: the senders that more than k keyholders have marked.
        uint256[] memory invalidAtLeast = new uint256[](_threshold);
        uint256[] memory markedAtLeast = new uint256[](_threshold);
        for (uint256 i; i < posted.length; ++i) {
            _tally(invalidAtLeast, posted[i].invalid);
            _tally(markedAtLeast, posted[i].invalid | posted[i].unfetched);
        }
        uint256 senders = _senders() & ~_absent;
        invalid = invalidAtLeast[_threshold - 1] & senders;
        missed = _absent | (markedAtLeast[_threshold - 1] & senders & ~invalid);
    }

    function _closeIfNoneIsLeft() private {
        if (_whole == _opened || _vouched(_awaited.count()) & ~uint256(_opened) == 0) _close();
    }

    /// @return cohorts The whole ones that a majority has posted totals for, or would have with `late` more.
    function _vouched(uint256 late) private view returns (uint256 cohorts) {
        Marks[] memory posted = _posted();
        for (uint256 i; i < _cohortCount; ++i) {
            uint256 roster = _cohorts[i];
            uint256 given = late;
            for (uint256 k; k < posted.length; ++k) {
                if ((posted[k].invalid | posted[k].unfetched) & roster == 0) ++given;
            }
            if (given >= _threshold) cohorts |= Sites.only(i);
        }
        cohorts &= _whole;
    }

    function _posted() private view returns (Marks[] memory posted) {
        uint256[] memory keyholders = (~_yetToShare).list();
        posted = new Marks[](keyholders.length);
        for (uint256 i; i < posted.length; ++i) posted[i] = _marks[keyholders[i]];
    }

    function _tally(uint256[] memory atLeast, uint256 marked) private pure {
        for (uint256 k = atLeast.length - 1; k > 0; --k) atLeast[k] |= atLeast[k - 1] & marked;
        atLeast[0] |= marked;
    }
}
