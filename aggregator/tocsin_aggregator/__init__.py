"""Opens cohort sums and moves rounds on."""
