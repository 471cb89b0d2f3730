"""What a site does in each phase of a round."""
