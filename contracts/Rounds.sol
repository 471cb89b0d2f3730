// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Members} from "./Members.sol";
import {Rules} from "./Rules.sol";
import {Gate} from "./rules/Gate.sol";
import {Panels} from "./rules/Panels.sol";
import {Sites} from "./rules/Sites.sol";
import {ACCEPTED, Finding, Outcome, Report, Standing} from "./rules/Types.sol";

/// @title A federation's rounds: submit, open, score, commit.
/// @notice This contract cannot run a network or decrypt. It counts what a majority of scorers agree on,
/// and hands that to `Rules` for verdicts, the step and trust. It has no owner and holds no funds.
/// @dev Safety assumes that most of a round's scorers name the true hashes. Liveness assumes that, in each
/// phase, more than half of those due act before the deadline, and that somebody calls `advance` after it.
contract Rounds {
    using Sites for uint256;

    enum Phase {
        Idle,
        Submit,
        Open,
        Score,
        Commit
    }

    enum Ending {
        Committed,
        NoQuorum,
        NoWholeCohort,
        NoAgreement,
        NothingAccepted,
        NoGain
    }

    /// @dev `interval` runs from the start of one round to the next. `lastRound` is 0 for no limit.
    struct Terms {
        uint8 cohortSize;
        uint32 phaseSeconds;
        uint32 interval;
        uint32 lastRound;
    }

    /// @dev The first model, and where it came from if from an earlier federation.
    struct Origin {
        bytes32 model;
        string cid;
        string predecessor;
    }

    /// @dev One keyholder's complaints about senders.
    struct Marks {
        uint256 invalid;
        uint256 unfetched;
    }

    uint16 private constant VERSION = 1;
    uint256 private constant MAX_CID_BYTES = 100;
    /// @dev Where a set of members yet to act starts. Filling an empty set would cost four times as much.
    uint256 private constant EVERYONE = type(uint256).max;

    Members private _members;
    Rules private _rules;
    Terms private _terms;
    /// @dev A copy from `Members`, which never changes a number and costs more to ask.
    mapping(address account => uint256 numberPlusOne) private _numbers;

    // One slot, which every call reads. `Members` admits at most 128 at a time, so cohorts are no more.
    uint32 private _round;
    Phase private _phase;
    /// @dev The fewest that are more than half of those due.
    uint8 private _quorum;
    uint8 private _cohortCount;
    uint128 private _wholeCohorts;
    bool private _judged;
    /// @dev When the phase expires or, while idle, when the next round may start.
    uint64 private _deadline;

    uint64 private _startedAt;
    uint32 private _modelRound;
    mapping(uint32 round => bytes32 model) private _models;
    uint256 private _yetToCheckpoint = EVERYONE;

    Standing[] private _standings;
    uint256[] private _cohorts;
    uint256 private _keyholders;
    uint256 private _scorers;
    uint256 private _due;
    uint256 private _awaited;

    uint256 private _missed;
    uint256 private _yetToShare;
    uint256 private _yetToHint;
    mapping(uint256 keyholder => Marks) private _marks;
    mapping(uint256 site => bytes) private _reports;
    mapping(uint256 site => bytes) private _ballots;

    /// @dev A claim names its round and phase, so no support carries over.
    mapping(bytes32 claim => uint256 sites) private _support;
    /// @dev The claims that last reached a quorum, perhaps in an earlier round.
    bytes32 private _sums;
    uint256 private _opened;
    bytes32[] private _candidates;
    /// @dev Of this round only if `_judged`.
    Finding[] private _findings;
    uint256 private _dissenters;

    event Deployed(uint16 version, address members, address rules, Terms terms, string charter, Origin origin);
    event RoundStarted(uint32 indexed round, uint32 keyEpoch, uint256 sites, uint256[] cohorts, uint256 scorers);
    event PhaseOpened(uint32 indexed round, Phase phase, uint64 deadline);
    event UpdateSubmitted(uint32 indexed round, uint8 site, bytes32 hash, string cid);
    event SharesPosted(uint32 indexed round, uint8 site, bytes32 hash, string cid, uint256 invalid, uint256 unfetched);
    event OpeningPosted(uint32 indexed round, uint8 member, bytes32 hash, string cid);
    event ScoresReported(uint32 indexed round, uint8 site, bytes32 sums, uint256 opened, bytes scores);
    event CohortsJudged(uint32 indexed round, bytes32 sums, uint256 opened, uint8[] verdicts, uint16[] weights);
    event BallotCast(uint32 indexed round, uint8 site, bytes32[] candidates, bytes scores);
    event ModelCommitted(uint32 indexed round, uint8 step, bytes32 model);
    event CheckpointPosted(uint32 indexed round, uint8 member, string cid);
    event TrustUpdated(uint32 indexed round, uint16[] trust, uint256 excluded);
    event RoundEnded(uint32 indexed round, Ending ending, uint256 missed, uint256 invalid, uint64 time);

    error BadTerms();
    error WrongMoment(uint32 round, Phase phase);
    error NotDue(uint8 member);
    error AlreadyActed(uint8 member);
    error TooEarly(uint64 deadline);
    error CannotStart();
    error BadCid(uint256 length);
    error BadLength(uint256 length);
    error NotWhole(uint256 cohorts);
    error NotLatestModel(uint32 round);

    constructor(Members members, Rules rules, Terms memory terms, string memory charter, Origin memory origin) {
        bool sized = terms.cohortSize == 1 || (terms.cohortSize >= 3 && terms.cohortSize <= 8);
        if (!sized || terms.phaseSeconds == 0) revert BadTerms();
        _members = members;
        _rules = rules;
        _terms = terms;
        _models[0] = origin.model;
        emit Deployed(VERSION, address(members), address(rules), terms, charter, origin);
    }

    /// @notice Records a site's sealed update.
    function submit(uint32 round, bytes32 hash, string calldata cid) external {
        _checkCid(cid);
        emit UpdateSubmitted(round, _act(round, Phase.Submit), hash, cid);
        _closeIfAllActed();
    }

    /// @notice Records a keyholder's decryption shares, and the senders whose updates it found invalid or
    /// could not fetch. Shares that come while sites score still count.
    function share(uint32 round, bytes32 hash, string calldata cid, uint256 invalid, uint256 unfetched) external {
        _checkCid(cid);
        _expect(round, Phase.Open, Phase.Score);
        uint8 site = _caller();
        if (!_keyholders.has(site)) revert NotDue(site);

        _yetToShare = _strike(_yetToShare, site);
        _marks[site] = Marks(invalid, unfetched);
        emit SharesPosted(round, site, hash, cid, invalid, unfetched);
        if (_phase == Phase.Open) {
            _awaited &= _yetToShare;
            _closeIfAllActed();
        }
    }

    /// @notice Points to opened sums and their proofs. It is a hint: nothing here depends on it.
    function postOpening(uint32 round, bytes32 hash, string calldata cid) external {
        _checkCid(cid);
        _expect(round, Phase.Open, Phase.Commit);
        uint8 member = _members.presentNumberOf(msg.sender);
        _yetToHint = _strike(_yetToHint, member);
        emit OpeningPosted(round, member, hash, cid);
    }

    /// @notice Records a scorer's report on the cohorts in `opened`, whose sums hash to `sums`.
    function score(uint32 round, bytes32 sums, uint256 opened, bytes calldata scores) external {
        uint8 site = _act(round, Phase.Score);
        uint256 broken = opened & ~uint256(_wholeCohorts);
        if (broken != 0) revert NotWhole(broken);
        if (scores.length != _cohortCount * Panels.SCORE_BYTES) revert BadLength(scores.length);

        _reports[site] = scores;
        if (_back(site, abi.encode(sums, opened)) == _quorum) (_sums, _opened) = (sums, opened);
        emit ScoresReported(round, site, sums, opened, scores);
        _closeIfAllActed();
    }

    /// @notice Records a scorer's ballot on the candidate models, which it names by hash.
    function vote(uint32 round, bytes32[] calldata candidates, bytes calldata scores) external {
        uint8 site = _act(round, Phase.Commit);
        if (candidates.length != Gate.STEPS) revert BadLength(candidates.length);
        if (scores.length != Gate.BALLOT_BYTES) revert BadLength(scores.length);

        _ballots[site] = scores;
        if (_back(site, abi.encode(candidates)) == _quorum) _candidates = candidates;
        emit BallotCast(round, site, candidates, scores);
        _closeIfAllActed();
    }

    /// @notice Points to the bytes of the latest model. A hint too: readers check them against its hash.
    function postCheckpoint(uint32 round, string calldata cid) external {
        _checkCid(cid);
        if (round != _modelRound) revert NotLatestModel(round);
        uint8 member = _members.presentNumberOf(msg.sender);
        _yetToCheckpoint = _strike(_yetToCheckpoint, member);
        emit CheckpointPosted(round, member, cid);
    }

    /// @notice Moves an expired phase on, or starts a round that is due. Anyone may call. Naming the
    /// phase keeps a late caller from touching the one after it.
    function advance(uint32 round, Phase phase) external {
        _expect(round, phase, phase);
        if (block.timestamp < _deadline) revert TooEarly(_deadline);
        if (phase != Phase.Idle) _close();
        else if (!_start()) revert CannotStart();
    }

    function parts() external view returns (Members members, Rules rules) {
        return (_members, _rules);
    }

    function moment() external view returns (uint32 round, Phase phase, uint64 deadline, uint256 awaited) {
        return (_round, _phase, _deadline, _phase == Phase.Idle ? 0 : _awaited);
    }

    function latestModel() external view returns (uint32 round, bytes32 model) {
        return (_modelRound, _models[_modelRound]);
    }

    /// @notice The model that a round committed, or zero if it committed none. Round 0 is the first model.
    function modelOf(uint32 round) external view returns (bytes32) {
        return _models[round];
    }

    function standings() external view returns (Standing[] memory) {
        return _standings;
    }

    function _start() private returns (bool) {
        if (_terms.lastRound != 0 && _round >= _terms.lastRound) return false;
        (uint256 sites, uint256 keyholders, uint32 keyEpoch) = _members.lineUp();
        if (sites == 0) return false;

        (Standing[] memory dealt, uint256[] memory cohorts, uint256 scorers) = _rules.deal(
            _round + 1,
            _terms.cohortSize,
            sites,
            _withNewcomers(sites),
            _cohorts
        );
        if (cohorts.length == 0) return false;

        ++_round;
        _startedAt = uint64(block.timestamp);
        (_cohorts, _keyholders, _scorers) = (cohorts, keyholders, scorers);
        (_cohortCount, _judged) = (uint8(cohorts.length), false);
        (_yetToShare, _yetToHint) = (EVERYONE, EVERYONE);
        emit RoundStarted(_round, keyEpoch, sites, cohorts, scorers);
        _setStandings(dealt);

        uint256 senders;
        for (uint256 i; i < cohorts.length; ++i) senders |= cohorts[i];
        _open(Phase.Submit, senders);
        return true;
    }

    function _open(Phase phase, uint256 due) private {
        (_due, _awaited) = (due, due);
        (_phase, _quorum) = (phase, uint8(due.count() / 2 + 1));
        _deadline = uint64(block.timestamp) + _terms.phaseSeconds;
        emit PhaseOpened(_round, phase, _deadline);
    }

    function _closeIfAllActed() private {
        if (_awaited == 0) _close();
    }

    /// @dev `_settle` has one caller, since the compiler would copy it whole for each constant ending.
    function _close() private {
        Ending ending;
        if ((_due & ~_awaited).count() < _quorum) {
            ending = Ending.NoQuorum;
            // When most sites send nothing, the fault is hardly theirs: nobody has missed this round.
            if (_phase == Phase.Submit) return _end(ending, 0, 0);
        } else if (_phase == Phase.Submit) {
            if (_closeSubmit()) return _open(Phase.Open, _keyholders);
            ending = Ending.NoWholeCohort;
        } else if (_phase == Phase.Open) {
            return _open(Phase.Score, _scorers);
        } else if (_phase == Phase.Score) {
            if (_closeScore()) return _open(Phase.Commit, _scorers);
            ending = _judged ? Ending.NothingAccepted : Ending.NoAgreement;
        } else {
            ending = _closeCommit();
        }
        _settle(ending);
    }

    function _closeSubmit() private returns (bool anyWhole) {
        uint256 missed = _awaited;
        uint256 whole;
        for (uint256 i; i < _cohorts.length; ++i) {
            if (_cohorts[i] & missed == 0) whole |= 1 << i;
        }
        (_missed, _wholeCohorts) = (missed, uint128(whole));
        return whole != 0;
    }

    function _closeScore() private returns (bool anyAccepted) {
        uint256 agreed = _takeSupport(abi.encode(_sums, _opened));
        if (agreed.count() < _quorum) return false;
        uint8[] memory verdicts;
        uint16[] memory weights;
        (verdicts, weights, _findings, _dissenters) = _rules.judge(
            _round,
            _standings,
            _cohorts,
            _opened,
            _gather(_reports, agreed)
        );
        _judged = true;
        emit CohortsJudged(_round, _sums, _opened, verdicts, weights);
        for (uint256 i; i < verdicts.length; ++i) {
            if (verdicts[i] == ACCEPTED) return true;
        }
    }

    function _closeCommit() private returns (Ending) {
        uint256 agreed = _takeSupport(abi.encode(_candidates));
        if (agreed.count() < _quorum) return Ending.NoAgreement;
        uint8 step = _rules.choose(_standings, _gather(_ballots, agreed));
        if (step == 0) return Ending.NoGain;

        bytes32 model = _candidates[step - 1];
        (_modelRound, _models[_round], _yetToCheckpoint) = (_round, model, EVERYONE);
        emit ModelCommitted(_round, step, model);
        return Ending.Committed;
    }

    function _settle(Ending ending) private {
        Outcome memory outcome;
        outcome.cohorts = _cohorts;
        (outcome.missed, outcome.invalid) = _blame(outcome.cohorts);
        if (_judged) (outcome.findings, outcome.dissenters) = (_findings, _dissenters);
        else outcome.findings = new Finding[](outcome.cohorts.length);

        Standing[] memory settled;
        (settled, _cohorts) = _rules.settle(_round, _terms.cohortSize, _standings, outcome);
        _setStandings(settled);
        _end(ending, outcome.missed, outcome.invalid);
    }

    function _end(Ending ending, uint256 missed, uint256 invalid) private {
        _phase = Phase.Idle;
        _deadline = _startedAt + _terms.interval;
        emit RoundEnded(_round, ending, missed, invalid, uint64(block.timestamp));
        if (block.timestamp >= _deadline) _start();
    }

    function _setStandings(Standing[] memory next) private {
        uint16[] memory trust = new uint16[](next.length);
        uint256 excluded;
        uint256 known = _standings.length;
        for (uint256 i; i < next.length; ++i) {
            if (i < known) _standings[i] = next[i];
            else _standings.push(next[i]);
            trust[i] = next[i].trust;
            if (next[i].excluded) excluded |= Sites.only(i);
        }
        emit TrustUpdated(_round, trust, excluded);
    }

    function _act(uint32 round, Phase phase) private returns (uint8 site) {
        _expect(round, phase, phase);
        site = _caller();
        if (!_awaited.has(site) && !_due.has(site)) revert NotDue(site);
        _awaited = _strike(_awaited, site);
    }

    function _caller() private returns (uint8) {
        uint256 stored = _numbers[msg.sender];
        if (stored == 0) _numbers[msg.sender] = stored = uint256(_members.numberOf(msg.sender)) + 1;
        return uint8(stored - 1);
    }

    /// @return How many sites back the claim, with this one.
    function _back(uint8 site, bytes memory claim) private returns (uint256) {
        return (_support[_key(claim)] |= Sites.only(site)).count();
    }

    /// @dev Nothing reads it again, and clearing it earns a refund.
    function _takeSupport(bytes memory claim) private returns (uint256 sites) {
        bytes32 key = _key(claim);
        sites = _support[key];
        delete _support[key];
    }

    function _key(bytes memory claim) private view returns (bytes32) {
        return keccak256(abi.encode(_round, _phase, keccak256(claim)));
    }

    /// @dev Only a keyholder majority blames a sender. An update that it could not fetch may be the
    /// network's fault, so that counts as missed and not as invalid.
    function _blame(uint256[] memory cohorts) private view returns (uint256 missed, uint256 invalid) {
        // atLeast[k]: the senders that more than k keyholders have marked.
        uint256 majority = _keyholders.count() / 2;
        uint256[] memory invalidAtLeast = new uint256[](majority + 1);
        uint256[] memory markedAtLeast = new uint256[](majority + 1);
        uint256 shared = ~_yetToShare;
        for (uint256 site; shared >> site != 0; ++site) {
            if (!shared.has(site)) continue;
            Marks memory marks = _marks[site];
            _tally(invalidAtLeast, marks.invalid);
            _tally(markedAtLeast, marks.invalid | marks.unfetched);
        }

        uint256 senders;
        for (uint256 i; i < cohorts.length; ++i) senders |= cohorts[i];
        senders &= ~_missed;
        invalid = invalidAtLeast[majority] & senders;
        missed = _missed | (markedAtLeast[majority] & senders & ~invalid);
    }

    function _withNewcomers(uint256 sites) private view returns (Standing[] memory all) {
        uint256 known = _standings.length;
        uint256 count = known;
        while (sites >> count != 0) ++count;
        all = new Standing[](count);
        for (uint256 i; i < count; ++i) all[i] = i < known ? _standings[i] : _rules.newcomer();
    }

    function _gather(mapping(uint256 => bytes) storage from, uint256 sites) private view returns (Report[] memory all) {
        all = new Report[](sites.count());
        uint256 next;
        for (uint256 site; next < all.length; ++site) {
            if (sites.has(site)) all[next++] = Report(uint8(site), from[site]);
        }
    }

    function _expect(uint32 round, Phase first, Phase last) private view {
        if (round != _round || _phase < first || _phase > last) revert WrongMoment(_round, _phase);
    }

    function _tally(uint256[] memory atLeast, uint256 marked) private pure {
        for (uint256 k = atLeast.length - 1; k > 0; --k) atLeast[k] |= atLeast[k - 1] & marked;
        atLeast[0] |= marked;
    }

    function _strike(uint256 yetToAct, uint8 member) private pure returns (uint256) {
        if (!yetToAct.has(member)) revert AlreadyActed(member);
        return yetToAct ^ Sites.only(member);
    }

    function _checkCid(string calldata cid) private pure {
        if (bytes(cid).length > MAX_CID_BYTES) revert BadCid(bytes(cid).length);
    }
}
