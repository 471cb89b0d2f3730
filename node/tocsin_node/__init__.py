"""A site's duties in a round."""
