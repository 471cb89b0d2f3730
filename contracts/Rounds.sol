// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Members} from "./Members.sol";
import {Rules} from "./Rules.sol";
import {Outcome, Report, Standing} from "./rules/Types.sol";
import {Sites} from "./rules/Sites.sol";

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
    uint8 private constant ACCEPTED = 1;

    Members private _members;
    Rules private _rules;
    Terms private _terms;

    uint32 private _round;
    Phase private _phase;
    /// @dev When the phase expires or, while idle, when the next round may start.
    uint64 private _deadline;
    uint64 private _startedAt;
    uint32 private _modelRound;
    mapping(uint32 round => bytes32 model) private _models;
    uint256 private _checkpointed;

    Standing[] private _standings;
    uint256[] private _cohorts;
    uint256 private _keyholders;
    uint256 private _scorers;
    uint256 private _due;
    uint256 private _acted;

    uint256 private _missed;
    uint256 private _wholeCohorts;
    uint256 private _shared;
    uint256 private _hinted;
    mapping(uint256 keyholder => Marks) private _marks;
    mapping(uint256 site => bytes) private _reports;
    mapping(uint256 site => bytes) private _ballots;

    /// @dev A claim names its round and phase, so no support carries over.
    mapping(bytes32 claim => uint256 sites) private _support;
    uint256 private _agreedReports;
    uint256 private _agreedBallots;
    bytes32 private _sums;
    uint256 private _opened;
    uint8[] private _verdicts;
    bytes32[] private _candidates;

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
        uint8 site = _members.numberOf(msg.sender);
        if (!_keyholders.has(site)) revert NotDue(site);

        _shared = _addOnce(_shared, site);
        _marks[site] = Marks(invalid, unfetched);
        emit SharesPosted(round, site, hash, cid, invalid, unfetched);
        if (_phase == Phase.Open) {
            _acted = _shared;
            _closeIfAllActed();
        }
    }

    /// @notice Points to opened sums and their proofs. It is a hint: nothing here depends on it.
    function postOpening(uint32 round, bytes32 hash, string calldata cid) external {
        _checkCid(cid);
        _expect(round, Phase.Open, Phase.Commit);
        uint8 member = _members.presentNumberOf(msg.sender);
        _hinted = _addOnce(_hinted, member);
        emit OpeningPosted(round, member, hash, cid);
    }

    /// @notice Records a scorer's report on the cohorts in `opened`, whose sums hash to `sums`.
    function score(uint32 round, bytes32 sums, uint256 opened, bytes calldata scores) external {
        uint8 site = _act(round, Phase.Score);
        if (opened & ~_wholeCohorts != 0) revert NotWhole(opened & ~_wholeCohorts);
        if (scores.length != _cohorts.length * _rules.SCORE_BYTES()) revert BadLength(scores.length);

        _reports[site] = scores;
        uint256 supporters = _back(site, abi.encode(sums, opened));
        if (supporters.isMajorityOf(_due)) (_agreedReports, _sums, _opened) = (supporters, sums, opened);
        emit ScoresReported(round, site, sums, opened, scores);
        _closeIfAllActed();
    }

    /// @notice Records a scorer's ballot on the candidate models, which it names by hash.
    function vote(uint32 round, bytes32[] calldata candidates, bytes calldata scores) external {
        uint8 site = _act(round, Phase.Commit);
        if (candidates.length != _rules.STEPS()) revert BadLength(candidates.length);
        if (scores.length != _rules.BALLOT_BYTES()) revert BadLength(scores.length);

        _ballots[site] = scores;
        uint256 supporters = _back(site, abi.encode(candidates));
        if (supporters.isMajorityOf(_due)) {
            if (_agreedBallots == 0) _candidates = candidates;
            _agreedBallots = supporters;
        }
        emit BallotCast(round, site, candidates, scores);
        _closeIfAllActed();
    }

    /// @notice Points to the bytes of the latest model. A hint too: readers check them against its hash.
    function postCheckpoint(uint32 round, string calldata cid) external {
        _checkCid(cid);
        if (round != _modelRound) revert NotLatestModel(round);
        uint8 member = _members.presentNumberOf(msg.sender);
        _checkpointed = _addOnce(_checkpointed, member);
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
        return (_round, _phase, _deadline, _phase == Phase.Idle ? 0 : _due & ~_acted);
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
        (_shared, _hinted, _agreedReports, _agreedBallots) = (0, 0, 0, 0);
        emit RoundStarted(_round, keyEpoch, sites, cohorts, scorers);
        _setStandings(dealt);

        uint256 senders;
        for (uint256 i; i < cohorts.length; ++i) senders |= cohorts[i];
        _open(Phase.Submit, senders);
        return true;
    }

    function _open(Phase phase, uint256 due) private {
        (_phase, _due, _acted) = (phase, due, 0);
        _deadline = uint64(block.timestamp) + _terms.phaseSeconds;
        emit PhaseOpened(_round, phase, _deadline);
    }

    function _closeIfAllActed() private {
        if (_acted == _due) _close();
    }

    function _close() private {
        if (!_acted.isMajorityOf(_due)) {
            // When most sites send nothing, the fault is hardly theirs: nobody has missed this round.
            if (_phase == Phase.Submit) _end(Ending.NoQuorum, 0, 0);
            else _settle(Ending.NoQuorum, 0);
        } else if (_phase == Phase.Submit) _closeSubmit();
        else if (_phase == Phase.Open) _open(Phase.Score, _scorers);
        else if (_phase == Phase.Score) _closeScore();
        else _closeCommit();
    }

    function _closeSubmit() private {
        uint256 missed = _due & ~_acted;
        uint256 whole;
        for (uint256 i; i < _cohorts.length; ++i) {
            if (_cohorts[i] & missed == 0) whole |= 1 << i;
        }
        (_missed, _wholeCohorts) = (missed, whole);
        if (whole == 0) _settle(Ending.NoWholeCohort, 0);
        else _open(Phase.Open, _keyholders);
    }

    function _closeScore() private {
        if (_agreedReports == 0) return _settle(Ending.NoAgreement, 0);
        (uint8[] memory verdicts, uint16[] memory weights) = _rules.judge(
            _standings,
            _cohorts,
            _opened,
            _gather(_reports, _agreedReports)
        );
        _verdicts = verdicts;
        emit CohortsJudged(_round, _sums, _opened, verdicts, weights);
        for (uint256 i; i < verdicts.length; ++i) {
            if (verdicts[i] == ACCEPTED) return _open(Phase.Commit, _scorers);
        }
        _settle(Ending.NothingAccepted, 0);
    }

    function _closeCommit() private {
        if (_agreedBallots == 0) return _settle(Ending.NoAgreement, 0);
        uint8 step = _rules.choose(_standings, _gather(_ballots, _agreedBallots));
        if (step == 0) return _settle(Ending.NoGain, 0);

        (_modelRound, _checkpointed) = (_round, 0);
        _models[_round] = _candidates[step - 1];
        emit ModelCommitted(_round, step, _candidates[step - 1]);
        _settle(Ending.Committed, step);
    }

    function _settle(Ending ending, uint8 step) private {
        Outcome memory outcome;
        outcome.cohorts = _cohorts;
        (outcome.missed, outcome.invalid) = _blame(outcome.cohorts);
        // A majority on one claim is also a quorum, so agreed reports have always been judged.
        if (_agreedReports == 0) outcome.verdicts = new uint8[](outcome.cohorts.length);
        else outcome.verdicts = _verdicts;
        outcome.reports = _gather(_reports, _agreedReports);
        outcome.ballots = _gather(_ballots, _agreedBallots);
        outcome.step = step;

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
        for (uint256 i; i < next.length; ++i) {
            if (i < _standings.length) _standings[i] = next[i];
            else _standings.push(next[i]);
            trust[i] = next[i].trust;
            if (next[i].excluded) excluded |= Sites.only(i);
        }
        emit TrustUpdated(_round, trust, excluded);
    }

    function _act(uint32 round, Phase phase) private returns (uint8 site) {
        _expect(round, phase, phase);
        site = _members.numberOf(msg.sender);
        if (!_due.has(site)) revert NotDue(site);
        _acted = _addOnce(_acted, site);
    }

    function _back(uint8 site, bytes memory claim) private returns (uint256 supporters) {
        return _support[keccak256(abi.encode(_round, _phase, claim))] |= Sites.only(site);
    }

    /// @dev Only a keyholder majority blames a sender. An update that it could not fetch may be the
    /// network's fault, so that counts as missed and not as invalid.
    function _blame(uint256[] memory cohorts) private view returns (uint256 missed, uint256 invalid) {
        // atLeast[k]: the senders that more than k keyholders have marked.
        uint256 majority = _keyholders.count() / 2;
        uint256[] memory invalidAtLeast = new uint256[](majority + 1);
        uint256[] memory markedAtLeast = new uint256[](majority + 1);
        uint256 shared = _shared;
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

    function _addOnce(uint256 set, uint8 member) private pure returns (uint256) {
        if (set.has(member)) revert AlreadyActed(member);
        return set | Sites.only(member);
    }

    function _checkCid(string calldata cid) private pure {
        if (bytes(cid).length > MAX_CID_BYTES) revert BadCid(bytes(cid).length);
    }
}
