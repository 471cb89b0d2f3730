// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Sites} from "../rules/Sites.sol";
import {Sums} from "./Sums.sol";
import {Descent, Ingredient, Recipe} from "./Terms.sol";

/// @title The line of models, and how one member brings down a false one.
/// @notice Scorers name a model by its hash, and the contract keeps the hash of its recipe. At any later time a member
/// may have `Verifier` work the recipe through: by `accuse`, a `recompute` for each slice of the weights, and `refute`.
/// @dev Each member has a case of its own, so nobody can hinder another's. A `recipe` is an ABI-encoded `Recipe`.
abstract contract Models is Sums {
    bytes32 internal _model;
    uint32 private _modelRound;
    uint32 private _height;
    /// @dev Those above `_height` have fallen.
    mapping(uint32 height => bytes32) private _recipes;
    uint256 private _yetToCheckpoint = EVERYONE;

    event ModelCommitted(uint32 indexed round, uint8 step, bytes32 model, bytes recipe);
    event CheckpointPosted(uint32 indexed round, uint8 member, string cid);
    event ModelAccused(uint8 member, bytes recipe, bytes parent);
    event SliceRecomputed(uint8 member, bytes recipe, bytes parent, bytes sums);
    event TrueModelShown(uint8 member, bytes recipe, bytes model);
    event ModelRefuted(uint32 indexed round, uint8 member, uint32 parentRound, bytes32 parent, uint256 faulty);

    error NotLatestModel(uint32 round);
    error NotStanding();

    /// @notice Points to the bytes of the latest model. It is a hint: readers check them against its hash.
    function postCheckpoint(uint32 round, string calldata cid) external {
        _checkCid(cid);
        if (round != _modelRound) revert NotLatestModel(round);
        uint8 member = _members.presentNumberOf(msg.sender);
        _yetToCheckpoint = _strike(_yetToCheckpoint, member);
        emit CheckpointPosted(round, member, cid);
    }

    /// @notice Opens the caller's case against a model, in place of any that it had, with the parent's bytes.
    function accuse(bytes calldata recipe, bytes calldata parent) external {
        uint8 member = _plead(recipe);
        _verifier.accuse(member, recipe, parent);
        emit ModelAccused(member, recipe, parent);
    }

    /// @notice Works out the next slice of the model, from that slice of the parent and of each ingredient's sum.
    function recompute(bytes calldata recipe, bytes calldata parent, bytes calldata sums) external {
        uint8 member = _plead(recipe);
        _verifier.recompute(member, recipe, parent, sums);
        emit SliceRecomputed(member, recipe, parent, sums);
    }

    /// @notice Ends the case with the bytes that the slices make up. If they are not the model that was committed,
    /// that model falls with all its descendants, and its parent is the latest model again.
    function refute(bytes calldata recipe, bytes calldata model) external {
        uint8 member = _plead(recipe);
        _verifier.convict(member, recipe, model);
        emit TrueModelShown(member, recipe, model);

        Descent memory fallen = _descentOf(recipe);
        _setLatest(fallen.height - 1, fallen.parentRound, fallen.parent);
        emit ModelRefuted(fallen.round, member, fallen.parentRound, fallen.parent, fallen.backers);
        _afterRefutation(fallen.backers);
    }

    function latestModel() external view returns (uint32 round, bytes32 model) {
        return (_modelRound, _model);
    }

    function _afterRefutation(uint256 backers) internal virtual;

    function _commit(uint8 step, bytes32 model, uint256 backers, uint256[] memory coefficients, uint256 divisor)
        internal
    {
        uint32 height = _height + 1;
        Descent memory descent = Descent(_round, height, model, _modelRound, _model, backers);
        bytes memory recipe = abi.encode(Recipe(descent, _largest, divisor, _ingredients(coefficients)));
        _recipes[height] = keccak256(recipe);
        _setLatest(height, _round, model);
        emit ModelCommitted(_round, step, model, recipe);
    }

    function _setLatest(uint32 height, uint32 round, bytes32 model) private {
        (_height, _modelRound, _model, _yetToCheckpoint) = (height, round, model, EVERYONE);
    }

    function _ingredients(uint256[] memory coefficients) private view returns (Ingredient[] memory ingredients) {
        uint256 used;
        for (uint256 i; i < coefficients.length; ++i) {
            if (coefficients[i] != 0) used |= Sites.only(i);
        }
        uint256[] memory cohorts = Sites.list(used);
        ingredients = new Ingredient[](cohorts.length);
        for (uint256 i; i < cohorts.length; ++i) {
            uint256 cohort = cohorts[i];
            ingredients[i] = Ingredient(coefficients[cohort], Sites.count(_cohorts[cohort]), _digests[cohort]);
        }
    }

    function _plead(bytes calldata recipe) private view returns (uint8 member) {
        member = _members.presentNumberOf(msg.sender);
        uint32 height = _descentOf(recipe).height;
        if (height > _height || _recipes[height] != keccak256(recipe)) revert NotStanding();
    }

    /// @dev It comes first in a recipe, after one word of offset.
    function _descentOf(bytes calldata recipe) private pure returns (Descent memory) {
        return abi.decode(recipe[32:], (Descent));
    }
}
