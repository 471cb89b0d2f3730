"""Response: which outside addresses a site blocks, and the firewalls and switches that block them."""
