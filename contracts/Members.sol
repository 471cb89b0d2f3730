// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {Alerts} from "./Alerts.sol";
import {Sites} from "./rules/Sites.sol";

/// @title Who belongs to a federation, and who holds its key.
/// @notice The admin proposes each change and a majority of keyholders approves it. Until the first key
/// is set there are no keyholders, and the admin founds the federation alone. `Rounds` reads this
/// contract only when a round starts, so every change takes effect between rounds.
contract Members {
    using Sites for uint256;

    /// @dev A site trains. A watcher only takes the model. An aggregator only opens sums.
    enum Role {
        Site,
        Watcher,
        Aggregator
    }

    /// @dev A proposal's data is the ABI encoding of: a `JoinRequest`, a member's number, nothing,
    /// nothing, an address, a `Key`.
    enum Change {
        Admit,
        Remove,
        Pause,
        Resume,
        Handover,
        NewKey
    }

    struct JoinRequest {
        address account;
        Role role;
        string name;
        bytes32 encryptionKey;
        bytes signature;
    }

    /// @dev The ceremony blob holds each keyholder's share, encrypted to its `encryptionKey`.
    struct Key {
        bytes modulus;
        uint256 keyholders;
        bytes32 ceremonyHash;
        string ceremonyCid;
    }

    struct Proposal {
        Change change;
        bool open;
        uint32 term;
        uint256 approvals;
        bytes data;
    }

    uint256 private constant MAX_PRESENT = 128;
    uint256 private constant MAX_NAME_BYTES = 64;
    uint256 private constant MAX_CID_BYTES = 100;
    uint256 private constant MAX_PEER_BYTES = 384;
    uint256 private constant MIN_KEYHOLDERS = 3;
    uint256 private constant MAX_KEYHOLDERS = 7;

    Alerts private _alerts;
    uint64 private _firstBlock;
    address private _admin;
    address private _nextAdmin;
    bool private _paused;
    uint32 private _keyEpoch;
    /// @dev Grows with each new key or admin, which voids the proposals made before.
    uint32 private _term;
    uint16 private _count;
    uint256 private _present;
    uint256 private _trainers;
    uint256 private _resting;
    uint256 private _keyholders;
    mapping(address account => uint256 numberPlusOne) private _numbers;
    mapping(bytes32 nameHash => address account) private _names;
    Proposal[] private _proposals;

    event AdminChanged(address admin);
    event AdminNominated(address nominee);
    event ChangeProposed(uint256 indexed proposal, Change change, bytes data);
    event ChangeApproved(uint256 indexed proposal, uint8 keyholder, bytes32 digest);
    event ChangeMade(uint256 indexed proposal);
    event ChangeWithdrawn(uint256 indexed proposal);
    event MemberAdmitted(uint8 indexed member, address account, Role role, string name, bytes32 encryptionKey);
    event MemberRemoved(uint8 indexed member);
    event MemberLeft(uint8 indexed member);
    event MemberRested(uint8 indexed member, bool resting);
    event PeerAnnounced(uint8 indexed member, string peer);
    event FederationPaused(bool paused);
    event KeySet(uint32 indexed epoch, bytes modulus, uint256 keyholders, bytes32 ceremonyHash, string ceremonyCid);

    error NotAdmin(address caller);
    error NotNominee(address caller);
    error NotMember(address account);
    error NotKeyholder(address caller);
    error NoSuchMember(uint256 member);
    error AlreadyMember(address account);
    error StillKeyholder(uint256 member);
    error FederationFull();
    error BadName(string name);
    error NameTaken(string name);
    error BadJoinSignature(address account);
    error BadKeyholders(uint256 keyholders);
    error BadKey();
    error BadPeer(uint256 length);
    error ProposalNotOpen(uint256 proposal);
    error OtherProposal(uint256 proposal);
    error AlreadyApproved(uint256 proposal);

    constructor() {
        _alerts = new Alerts();
        _firstBlock = uint64(block.number);
        _admin = msg.sender;
        emit AdminChanged(msg.sender);
    }

    function propose(Change change, bytes calldata data) external {
        if (msg.sender != _admin) revert NotAdmin(msg.sender);
        _check(change, data);
        uint256 id = _proposals.length;
        emit ChangeProposed(id, change, data);
        if (_keyEpoch == 0) {
            _proposals.push();
            _make(id, change, data);
        } else {
            _proposals.push(Proposal(change, true, _term, 0, data));
        }
    }

    /// @notice `digest` names what is approved, so that the signature holds for nothing else.
    function approve(uint256 id, bytes32 digest) external {
        uint8 keyholder = numberOf(msg.sender);
        if (!_keyholders.has(keyholder)) revert NotKeyholder(msg.sender);
        Proposal storage proposal = _open(id);
        if (digest != keccak256(abi.encodePacked(proposal.change, proposal.data))) revert OtherProposal(id);
        if (proposal.approvals.has(keyholder)) revert AlreadyApproved(id);

        proposal.approvals |= Sites.only(keyholder);
        emit ChangeApproved(id, keyholder, digest);
        if (proposal.approvals.isMajorityOf(_keyholders)) {
            proposal.open = false;
            // Other changes may have been made since this one was proposed.
            _check(proposal.change, proposal.data);
            _make(id, proposal.change, proposal.data);
        }
    }

    function withdraw(uint256 id) external {
        if (msg.sender != _admin) revert NotAdmin(msg.sender);
        _open(id).open = false;
        emit ChangeWithdrawn(id);
    }

    /// @notice Ends a handover. The nominee has to call, so a mistyped address cannot lose the role.
    function acceptAdmin() external {
        if (msg.sender != _nextAdmin) revert NotNominee(msg.sender);
        _admin = msg.sender;
        _nextAdmin = address(0);
        ++_term;
        emit AdminChanged(msg.sender);
    }

    function leave() external {
        uint8 member = presentNumberOf(msg.sender);
        _checkRemovable(member);
        _present &= ~Sites.only(member);
        emit MemberLeft(member);
    }

    /// @notice A resting site joins no cohort, and so misses no round. It keeps its trust and key share.
    function rest(bool resting) external {
        uint8 member = presentNumberOf(msg.sender);
        _resting = resting ? _resting | Sites.only(member) : _resting & ~Sites.only(member);
        emit MemberRested(member, resting);
    }

    /// @notice Tells the other members the multiaddr of the caller's IPFS node.
    function announce(string calldata peer) external {
        if (bytes(peer).length > MAX_PEER_BYTES) revert BadPeer(bytes(peer).length);
        emit PeerAnnounced(presentNumberOf(msg.sender), peer);
    }

    function parts() external view returns (Alerts alerts, uint64 firstBlock) {
        return (_alerts, _firstBlock);
    }

    /// @notice What a round starts from. No site trains while the federation is paused or has no key.
    function lineUp() external view returns (uint256 sites, uint256 keyholders, uint32 keyEpoch) {
        if (!_paused && _keyEpoch != 0) sites = _present & _trainers & ~_resting;
        return (sites, _keyholders, _keyEpoch);
    }

    /// @notice An account keeps its number, and with it its trust, after it has left.
    function numberOf(address account) public view returns (uint8) {
        uint256 stored = _numbers[account];
        if (stored == 0) revert NotMember(account);
        return uint8(stored - 1);
    }

    function presentNumberOf(address account) public view returns (uint8 member) {
        member = numberOf(account);
        if (!_present.has(member)) revert NotMember(account);
    }

    function _make(uint256 id, Change change, bytes memory data) private {
        if (change == Change.Admit) {
            _admit(abi.decode(data, (JoinRequest)));
        } else if (change == Change.Remove) {
            uint8 member = abi.decode(data, (uint8));
            _present &= ~Sites.only(member);
            emit MemberRemoved(member);
        } else if (change == Change.Handover) {
            _nextAdmin = abi.decode(data, (address));
            emit AdminNominated(_nextAdmin);
        } else if (change == Change.NewKey) {
            Key memory key = abi.decode(data, (Key));
            _keyholders = key.keyholders;
            ++_term;
            emit KeySet(++_keyEpoch, key.modulus, key.keyholders, key.ceremonyHash, key.ceremonyCid);
        } else {
            _paused = change == Change.Pause;
            emit FederationPaused(_paused);
        }
        emit ChangeMade(id);
    }

    function _admit(JoinRequest memory request) private {
        if (_numbers[request.account] == 0) _numbers[request.account] = ++_count;
        uint8 member = numberOf(request.account);
        uint256 bit = Sites.only(member);
        _names[keccak256(bytes(request.name))] = request.account;
        _present |= bit;
        _resting &= ~bit;
        _trainers = request.role == Role.Site ? _trainers | bit : _trainers & ~bit;
        emit MemberAdmitted(member, request.account, request.role, request.name, request.encryptionKey);
    }

    function _open(uint256 id) private view returns (Proposal storage proposal) {
        if (id >= _proposals.length) revert ProposalNotOpen(id);
        proposal = _proposals[id];
        if (!proposal.open || proposal.term != _term) revert ProposalNotOpen(id);
    }

    function _check(Change change, bytes memory data) private view {
        if (change == Change.Admit) _checkRequest(abi.decode(data, (JoinRequest)));
        else if (change == Change.Remove) _checkRemovable(abi.decode(data, (uint8)));
        else if (change == Change.Handover) abi.decode(data, (address));
        else if (change == Change.NewKey) _checkKey(abi.decode(data, (Key)));
    }

    function _checkRequest(JoinRequest memory request) private view {
        uint256 stored = _numbers[request.account];
        if (stored != 0 && _present.has(stored - 1)) revert AlreadyMember(request.account);
        if (_present.count() == MAX_PRESENT || (stored == 0 && _count > type(uint8).max)) revert FederationFull();

        bytes memory name = bytes(request.name);
        if (name.length == 0 || name.length > MAX_NAME_BYTES) revert BadName(request.name);
        address owner = _names[keccak256(name)];
        if (owner != address(0) && owner != request.account) revert NameTaken(request.name);

        bytes32 digest = keccak256(
            abi.encode("tocsin join request 1", request.account, request.role, request.name, request.encryptionKey)
        );
        (address signer, ECDSA.RecoverError failure, ) = ECDSA.tryRecover(
            MessageHashUtils.toEthSignedMessageHash(digest),
            request.signature
        );
        if (failure != ECDSA.RecoverError.NoError || signer != request.account) {
            revert BadJoinSignature(request.account);
        }
    }

    /// @dev A share cannot be taken back, so a keyholder goes only after a new key has left it out.
    function _checkRemovable(uint8 member) private view {
        if (!_present.has(member)) revert NoSuchMember(member);
        if (_keyholders.has(member)) revert StillKeyholder(member);
    }

    function _checkKey(Key memory key) private view {
        uint256 count = key.keyholders.count();
        if (count < MIN_KEYHOLDERS || count > MAX_KEYHOLDERS || key.keyholders & ~(_present & _trainers) != 0) {
            revert BadKeyholders(key.keyholders);
        }
        uint256 length = key.modulus.length;
        if (length != 256 && length != 384) revert BadKey();
        bool fullAndOdd = key.modulus[0] >= 0x80 && key.modulus[length - 1] & 0x01 != 0;
        if (!fullAndOdd || bytes(key.ceremonyCid).length > MAX_CID_BYTES) revert BadKey();
    }
}
