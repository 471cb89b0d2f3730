// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

import {Lanes} from "./Lanes.sol";
import {Report, Standing} from "./Types.sol";

/// @notice The scorers of one phase, by seat. A dissenter's voice is 0.
struct Panel {
    bytes[] scores;
    uint256 voices; // lanes
    uint256 dissenters; // bitmap of sites
}

/// @notice What a panel says of one cohort or candidate, in units of 1/3600 nat.
struct Tally {
    int256 mean;
    int256 attackMean;
    int256 median;
    int256 margin;
    bool flagged;
    bool stuck;
}

/// @notice Turns the scorers' bytes into figures that a minority of liars cannot set.
/// @dev A score is four signed levels and a byte of marks; level l stands for l * |l| units. No figure here
/// reaches 2**64, so the arithmetic is unchecked.
library Panels {
    using Lanes for uint256;

    uint256 internal constant SCORE_BYTES = 5;
    uint256 private constant BENIGN = 0;
    uint256 private constant ATTACK = 1;
    uint256 private constant MARGIN = 2;
    uint256 private constant MARKS = 4;
    uint8 private constant FLAGGED = 1;
    uint8 private constant STUCK = 2;
    uint256 private constant ZERO = 128; // a column holds each level plus this, which makes an abstention 0

    int256 private constant BENIGN_WEIGHT = 2;
    uint256 private constant DISSENT_TIMES = 6;
    uint256 private constant DISSENT_BENIGN = 720;
    uint256 private constant DISSENT_ATTACK = 5_400;
    int256 private constant GAIN_DISCOUNT = 3;
    // Where sites label the same traffic differently, the attack label should win. So one scorer's change in
    // benign loss counts only this far beyond zero and the median.
    int256 private constant BENIGN_GAIN_CAP = 72;
    int256 private constant BENIGN_LOSS_CAP = 270;
    uint256 private constant CONTRARY_ITEMS = 8;
    int256 private constant CONTRARY_LOSS = 200;
    int256 private constant CONTRARY_MARGIN = 1_500;

    /// @param items The cohorts or candidates that were scored.
    /// @param leeway Multiplies what dissent allows.
    function convene(Standing[] memory standings, Report[] calldata reports, uint256[] memory items, uint256 leeway)
        internal
        pure
        returns (Panel memory panel)
    {
        panel.scores = new bytes[](reports.length);
        for (uint256 seat = 0; seat < reports.length; ++seat) {
            panel.scores[seat] = reports[seat].scores;
            panel.voices |= uint256(standings[reports[seat].site].trust) << (16 * seat);
        }
        uint256 silenced = _outliers(panel, items, BENIGN, leeway * DISSENT_BENIGN);
        silenced |= _outliers(panel, items, ATTACK, leeway * DISSENT_ATTACK);
        uint256 contrary = _contrary(panel, items, MARGIN, CONTRARY_MARGIN);
        if (contrary != 0) silenced |= contrary & _contrary(panel, items, 0, CONTRARY_LOSS);
        panel.voices &= ~silenced;
        for (uint256 seat = 0; seat < reports.length; ++seat) {
            if (silenced.get(seat) != 0) panel.dissenters |= 1 << reports[seat].site;
        }
    }

    function tally(Panel memory panel, uint256 item) internal pure returns (Tally memory result) {
        unchecked {
            uint256 start = item * SCORE_BYTES;
            (uint256 benign, uint256 attack) = (_column(panel, start + BENIGN), _column(panel, start + ATTACK));
            int256 usual = _median(panel, benign);
            int256 least = (usual < 0 ? usual : int256(0)) - BENIGN_GAIN_CAP;
            int256 most = (usual > 0 ? usual : int256(0)) + BENIGN_LOSS_CAP;
            result.attackMean = _mean(panel, attack, type(int256).min, type(int256).max);
            result.mean = BENIGN_WEIGHT * _mean(panel, benign, least, most) + result.attackMean;
            result.median = usual + _median(panel, attack);
            result.margin = _median(panel, _column(panel, start + MARGIN + BENIGN));
            result.margin += _median(panel, _column(panel, start + MARGIN + ATTACK));
            uint256 marks = _column(panel, start + MARKS);
            (result.flagged, result.stuck) = (_majority(panel, marks, FLAGGED), _majority(panel, marks, STUCK));
        }
    }

    /// @return All ones in the lane of each seat whose mean distance from the medians is far beyond the usual one.
    function _outliers(Panel memory panel, uint256[] memory items, uint256 kind, uint256 allowance)
        private
        pure
        returns (uint256)
    {
        uint256[16] memory totals;
        uint256 counts = 0;
        unchecked {
            for (uint256 i = 0; i < items.length; ++i) {
                uint256 column = _column(panel, items[i] * SCORE_BYTES + kind);
                int256 median = _median(panel, column);
                counts += ~column.atMost(0) & Lanes.ONES;
                for (uint256 seat = 0; column != 0; (column, seat) = (column >> 16, seat + 1)) {
                    if (column & 0xffff == 0) continue;
                    int256 gap = _units(column & 0xffff) - median;
                    totals[seat] += uint256(gap < 0 ? -gap / GAIN_DISCOUNT : gap);
                }
            }
            uint256 distances = 0;
            for (uint256 seat = 0; seat < totals.length; ++seat) {
                if (counts.get(seat) != 0) distances |= (totals[seat] / counts.get(seat)) << (16 * seat);
            }
            uint256 limit = DISSENT_TIMES * distances.median(panel.voices & ~counts.atMost(0), 15) + allowance;
            return limit < 1 << 15 ? ~distances.atMost(limit) : 0;
        }
    }

    /// @return seats All ones in the lane of each seat that sees harm where the median sees gain, and the reverse.
    function _contrary(Panel memory panel, uint256[] memory items, uint256 offset, int256 plain)
        private
        pure
        returns (uint256 seats)
    {
        int256[16] memory agreement;
        uint256 count = items.length < CONTRARY_ITEMS ? items.length : CONTRARY_ITEMS;
        unchecked {
            for (uint256 i = 0; i < count; ++i) {
                uint256 benign = _column(panel, items[i] * SCORE_BYTES + offset + BENIGN);
                uint256 attack = _column(panel, items[i] * SCORE_BYTES + offset + ATTACK);
                int256 usual = _clamp(_median(panel, benign) + _median(panel, attack), -plain, plain);
                for (uint256 seat = 0; benign != 0; (benign, attack, seat) = (benign >> 16, attack >> 16, seat + 1)) {
                    if (benign & 0xffff == 0 || attack & 0xffff == 0) continue;
                    int256 own = _units(benign & 0xffff) + _units(attack & 0xffff);
                    agreement[seat] += usual * _clamp(own, -2 * plain, 2 * plain);
                }
            }
            for (uint256 seat = 0; seat < agreement.length; ++seat) {
                if (5 * agreement[seat] < -2 * plain * plain * int256(count)) seats |= uint256(0xffff) << (16 * seat);
            }
        }
    }

    /// @dev One byte of every seat's scores. The caller of Rules vouches for their length.
    function _column(Panel memory panel, uint256 offset) private pure returns (uint256 column) {
        bytes[] memory scores = panel.scores;
        // The rules' hottest loop, which bounds checks would make three times as dear.
        // solhint-disable-next-line no-inline-assembly
        assembly ("memory-safe") {
            for { let last := add(scores, shl(5, mload(scores))) } gt(last, scores) { last := sub(last, 32) } {
                column := or(shl(16, column), xor(ZERO, byte(0, mload(add(mload(last), add(32, offset))))))
            }
        }
    }

    /// @dev 0 if all abstain.
    function _median(Panel memory panel, uint256 column) private pure returns (int256) {
        uint256 voices = panel.voices & ~column.atMost(0);
        return voices == 0 ? int256(0) : _units(column.median(voices, 8));
    }

    function _mean(Panel memory panel, uint256 column, int256 least, int256 most) private pure returns (int256 total) {
        uint256 voices = panel.voices & ~column.atMost(0);
        if (voices == 0) return 0;
        int256 all = int256(voices.sum());
        unchecked {
            for (; voices != 0; (voices, column) = (voices >> 16, column >> 16)) {
                total += _clamp(_units(column & 0xffff), least, most) * int256(voices & 0xffff);
            }
            return total / all;
        }
    }

    function _majority(Panel memory panel, uint256 marks, uint256 mark) private pure returns (bool) {
        unchecked {
            return 2 * (panel.voices & ~(marks & (mark * Lanes.ONES)).atMost(0)).sum() > panel.voices.sum();
        }
    }

    function _clamp(int256 value, int256 least, int256 most) private pure returns (int256) {
        return value < least ? least : (value > most ? most : value);
    }

    function _units(uint256 lane) private pure returns (int256) {
        unchecked {
            int256 level = int256(lane - ZERO);
            return level < 0 ? -level * level : level * level;
        }
    }
}
