// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

uint256 constant TRUST_SCALE = 10_000;

uint8 constant SKIPPED = 0;
uint8 constant ACCEPTED = 1;
uint8 constant NO_GAIN = 2;
uint8 constant HARMFUL = 3;

uint8 constant ABSENCES = 0x3f;
uint8 constant MISSED = 0x40; // it sent nothing in the last round in which it was due
uint8 constant REGROUP = 0x80; // its cohort was broken up on suspicion, so it needs new partners

/// @notice All that the rules remember about a site.
struct Standing {
    uint16 trust; // the chance that the site is honest, out of TRUST_SCALE
    bool excluded;
    uint8 strikes; // how often it has been excluded
    uint8 marks; // MISSED and REGROUP, and in ABSENCES how often it has lately left or been rested
    uint32 back; // the first round in which it may be dealt again, after exclusion or absence
    uint256 partners; // bitmap of the sites that it has lately shared a cohort with
}

/// @notice One scorer's bytes: its scores of the cohorts, or its ballot on the candidates.
struct Report {
    uint8 site;
    bytes scores;
}

/// @notice What the scores show of one cohort. From `Doubtful` on it is broken up, and from `Harmful` on its
/// sites may be excluded.
enum Finding {
    Nothing,
    Clear,
    Doubtful,
    Suspect,
    Harmful,
    Grave
}

/// @notice What happened in a round, as far as trust depends on it.
struct Outcome {
    uint256[] cohorts;
    uint256 missed; // bitmap of the sites that sent nothing
    uint256 invalid; // bitmap of the senders that a keyholder majority marked
    Finding[] findings; // one for each cohort
    uint256 dissenters; // bitmap of the scorers that the panel silenced
}
