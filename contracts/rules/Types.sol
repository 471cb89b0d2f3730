// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

uint256 constant TRUST_SCALE = 10_000;

uint8 constant SKIPPED = 0;
uint8 constant ACCEPTED = 1;
uint8 constant NO_GAIN = 2;
uint8 constant HARMFUL = 3;

/// @notice All that the rules remember about a site.
struct Standing {
    uint16 trust; // out of TRUST_SCALE
    bool excluded;
    uint8 strikes; // how often it has been excluded
    uint32 back; // the round in which its exclusion ends
    uint16 cohort; // one more than the lowest site number in its cohort, or 0 if it has none
    bool loose; // its cohort has lost a site, and no new roster has made up for that yet
    bool suspect; // its cohort keeps doing harm, and is to be split
    bool muted; // it cheated as a scorer, and scores no more until its trust is back
    uint8 absences; // how many updates in a row it has failed to send
    uint8 harms; // how many harmful cohorts it has been in, that no exclusion has explained
}

/// @notice One scorer's bytes: its scores of the cohorts, or its ballot on the candidates.
struct Report {
    uint8 site;
    bytes scores;
}

/// @notice What happened in a round, as far as trust depends on it. Sets of sites are bitmaps.
struct Outcome {
    uint256 sites; // those that the round was dealt from
    uint256[] cohorts;
    uint8[] verdicts;
    uint256 missed; // sent nothing, or nothing that keyholders could fetch
    uint256 invalid; // sent an update that a keyholder majority marked
    uint256 faulty; // withheld its scores or its ballot, or named a false model
}
