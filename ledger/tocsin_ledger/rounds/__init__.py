"""What members publish in a round, and the sums and models that follow from it."""
